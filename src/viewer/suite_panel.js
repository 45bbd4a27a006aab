// A test suite: its phases, and its slowest examples, factories, hooks and waits.
import { chosenFilters } from "./attributions.js";
import { waitTable } from "./boot_panel.js";
import { costColumn, dataTable, numberColumn, placeColumn, textColumn } from "./data_table.js";
import { warning } from "./dom.js";
import { countWord, timeWord } from "./number_format.js";
import { suiteCosts } from "./suite_costs.js";
import { sumOf } from "./summary_panel.js";

/** @import { Tally } from "./suite_costs.js" */
/** @import { Page } from "./viewer_main.js" */

const CASCADE_PARTS = 4;

/** @param {Tally} tally */
const rankedTally = (tally) => [...tally].filter(([, amount]) => amount > 0).sort((a, b) => b[1] - a[1]);

/** @param {Tally} makes */
function cascadeWords(makes) {
  return rankedTally(makes).slice(0, CASCADE_PARTS).map(([name, count]) => `${countWord(count)} ${name}`).join(", ");
}

/** @param {Page} page */
export function suitePanel(page) {
  const { model, sums } = page;
  const suite = suiteCosts(model, chosenFilters(page), sums.unit);
  if (!suite) return [warning("Nothing that is selected is part of a test.")];
  const whole = sumOf([...suite.phases.values()]);
  const title = `The slowest of ${countWord(suite.examples.length)} examples`;
  return [
    ...dataTable(page, { id: "by-example", title, least: 5 }, suite.examples, [
      numberColumn("Time", ({ span }) => span.length, timeWord),
      textColumn("Mostly", ({ phases }) => rankedTally(phases)[0]?.[0] ?? "-"),
      textColumn("Example", ({ name }) => name),
      textColumn("Place", ({ location }) => location),
    ]),
    ...dataTable(page, { id: "by-factory", title: "Factories, with those that they call", least: 5 }, suite.factories, [
      numberColumn("Time", ({ total }) => total, timeWord),
      numberColumn("Count", ({ count }) => count),
      numberColumn("Direct", ({ direct }) => direct),
      textColumn("Factory", ({ name }) => name),
      textColumn("Its direct calls made", ({ makes }) => cascadeWords(makes)),
      placeColumn(page, "Hottest line", ({ lines }) => lines.heaviest()),
    ]),
    ...waitTable(page, "Sleeps and network calls", suite.waits),
    ...dataTable(page, { id: "by-phase", title: "Phases" }, rankedTally(suite.phases), [
      costColumn("Total", ([, weight]) => weight, sums.unit, whole),
      textColumn("Phase", ([name]) => name),
    ]),
    ...dataTable(page, { id: "by-setup", title: "Hooks and lets, with their factories", least: 5 }, suite.setups, [
      costColumn("Total", ({ total }) => total, sums.unit, whole),
      textColumn("Phase", ({ phase }) => phase),
      placeColumn(page, "Place", ({ method }) => ({ method, line: model.methods[method].line })),
    ]),
  ];
}
