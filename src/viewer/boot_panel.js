// What loading cost: by gem, by initializer, and as the tree of requires.
import { costColumn, dataTable, numberColumn, textColumn } from "./data_table.js";
import { clamped, faint, make } from "./dom.js";
import { timeWord, weightWord } from "./number_format.js";
import { nanoseconds, reportPlaceColumn, reportWeight, unfilteredNote } from "./report_tables.js";
import { sumOf } from "./summary_panel.js";

/** @import { Column } from "./data_table.js" */
/** @import { ReportPlace } from "./report_tables.js" */
/** @import { Page } from "./viewer_main.js" */

/** @typedef {{name: string, total: number, bytes?: number}} BootRow */
/** @typedef {BootRow & {kind: string, depth: number, gem: string, self: number, self_bytes?: number}} Load */
/** @typedef {ReportPlace & {name: string, seconds: number, count: ?number}} Wait */

/**
 * @typedef {object} Boot
 * @property {(BootRow & {later: number, unused: boolean})[]} gems
 * @property {(BootRow & ReportPlace)[]} initializers
 * @property {BootRow[]} files
 * @property {Wait[]} waits
 */

const DEEPEST_LOAD = 30;

/**
 * @param {Page} page
 * @param {string} title
 * @param {Wait[]} waits
 */
export const waitTable = (page, title, waits) =>
  dataTable(page, { id: `${page.state.tab}-waits`, title, least: 5 }, waits, [
    numberColumn("Time", ({ seconds }) => nanoseconds(seconds), timeWord),
    numberColumn("Calls", ({ count }) => count ?? 0),
    textColumn("Call", ({ name }) => name),
    reportPlaceColumn(page, "Line"),
  ]);

/** @param {Load} load */
function loadCell({ name, kind, depth }) {
  const cell = make("td", {}, clamped(name));
  if (kind !== "file") cell.firstElementChild?.append(faint(` (${kind})`));
  cell.style.paddingLeft = `${10 + 12 * Math.min(depth, DEEPEST_LOAD)}px`;
  return cell;
}

/** @param {Page} page */
export function bootPanel(page) {
  const { model } = page;
  const { boot, groups: loads = [] } = model.report;
  const { unit } = page.sums;
  const weigh = (/** @type {number} */ weight, bytes = 0) => (unit === "bytes" ? bytes : reportWeight(model, weight));
  const totalOf = (/** @type {BootRow} */ row) => weigh(row.total, row.bytes);
  const whole = sumOf(loads.filter(({ depth }) => depth === 0).map(totalOf));
  const total = costColumn("Total", totalOf, unit, sumOf(boot?.gems.map(totalOf) ?? []));
  const name = textColumn("Name", (/** @type {BootRow} */ row) => row.name);
  /** @type {Column<Boot["gems"][number]>} */
  const later = numberColumn("After its require", (it) => weigh(it.later), (weight) => weightWord(unit, weight));
  return [
    ...unfilteredNote(page, "these tables"),
    ...dataTable(page, { id: "boot-gems", title: "Loading, by gem", least: 10 }, boot?.gems ?? [], [
      total,
      ...(unit === "bytes" ? [] : [later]),
      textColumn("Gem, with all that it requires", (it) => `${it.name}${it.unused ? " (never seen to run)" : ""}`),
    ]),
    ...dataTable(page, { id: "boot-initializers", title: "Rails initializers", least: 5 }, boot?.initializers ?? [], [
      total,
      name,
      reportPlaceColumn(page, "Hottest line"),
    ]),
    ...waitTable(page, "Sleep and I/O while loading", boot?.waits ?? []),
    ...dataTable(page, { id: "by-require", title: "The require tree", least: 25, rank: totalOf }, loads, [
      costColumn("Total", totalOf, unit, whole),
      numberColumn("Self", (it) => weigh(it.self, it.self_bytes), (weight) => weightWord(unit, weight)),
      { title: "File or initializer", value: (it) => it.name, cell: loadCell },
      textColumn("Gem", ({ gem }) => gem),
    ]),
    ...dataTable(page, { id: "boot-files", title: "Files, without their requires", least: 5 }, boot?.files ?? [], [
      total,
      name,
    ]),
  ];
}
