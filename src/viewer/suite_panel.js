// A test suite: its phases, and its slowest examples, factories, hooks and waits.
import { waitTable } from "./boot_panel.js";
import { costColumn, dataTable, numberColumn, textColumn } from "./data_table.js";
import { countWord, timeWord } from "./number_format.js";
import { nanoseconds, reportPlaceColumn, reportWeight, unfilteredNote } from "./report_tables.js";

/** @import { Wait } from "./boot_panel.js" */
/** @import { ReportPlace } from "./report_tables.js" */
/** @import { Page } from "./viewer_main.js" */

/** @typedef {{name: string, count: number}} Calls */

/**
 * @typedef {object} Suite
 * @property {number} count
 * @property {number} total
 * @property {Record<string, number>} phases
 * @property {{name: string, location: string, seconds: number, phases: Record<string, number>}[]} slowest
 * @property {(ReportPlace & Calls & {seconds: number, direct: number, makes: Calls[]})[]} factories
 * @property {(ReportPlace & {phase: string, total: number})[]} setup
 * @property {Wait[]} waits
 */

/** @param {Record<string, number>} phases */
const rankedPhases = (phases) => Object.entries(phases).filter(([, weight]) => weight > 0).sort((a, b) => b[1] - a[1]);

/** @param {Calls} calls */
const callWords = ({ count, name }) => `${countWord(count)} ${name}`;

/** @param {Page} page */
export function suitePanel(page) {
  const { model } = page;
  const suite = model.report.tests;
  if (!suite) return [];
  const unit = model.samples.objects ? "objects" : "time";
  const whole = reportWeight(model, suite.total);
  const time = numberColumn("Time", (/** @type {{seconds: number}} */ row) => nanoseconds(row.seconds), timeWord);
  const title = `The slowest of ${countWord(suite.count)} examples`;
  return [
    ...unfilteredNote(page, "these tables"),
    ...dataTable(page, { id: "by-example", title, least: 5 }, suite.slowest, [
      time,
      textColumn("Mostly", ({ phases }) => rankedPhases(phases)[0]?.[0] ?? "-"),
      textColumn("Example", ({ name }) => name),
      textColumn("Place", ({ location }) => location),
    ]),
    ...dataTable(page, { id: "by-factory", title: "Factories, with those that they call", least: 5 }, suite.factories, [
      time,
      numberColumn("Count", ({ count }) => count),
      numberColumn("Direct", ({ direct }) => direct),
      textColumn("Factory", ({ name }) => name),
      textColumn("Its direct calls made", ({ makes }) => makes.map(callWords).join(", ")),
      reportPlaceColumn(page, "Hottest line"),
    ]),
    ...waitTable(page, "Sleeps and network calls", suite.waits),
    ...dataTable(page, { id: "by-phase", title: "Phases" }, rankedPhases(suite.phases), [
      costColumn("Total", ([, weight]) => reportWeight(model, weight), unit, whole),
      textColumn("Phase", ([name]) => name),
    ]),
    ...dataTable(page, { id: "by-setup", title: "Hooks and lets, with their factories", least: 5 }, suite.setup, [
      costColumn("Total", ({ total }) => reportWeight(model, total), unit, whole),
      textColumn("Phase", ({ phase }) => phase),
      reportPlaceColumn(page, "Place"),
    ]),
  ];
}
