// What loading cost: by gem, by initializer, and as the tree of requires.
import { chosenFilters } from "./attributions.js";
import { bootCosts } from "./boot_costs.js";
import { costColumn, dataTable, numberColumn, placeColumn, textColumn } from "./data_table.js";
import { clamped, faint, make, warning } from "./dom.js";
import { timeWord, weightWord } from "./number_format.js";
import { loadOrder } from "./require_tree.js";
import { sumOf } from "./summary_panel.js";

/** @import { WaitSite } from "./attributions.js" */
/** @import { BootRow } from "./boot_costs.js" */
/** @import { Page } from "./viewer_main.js" */

const DEEPEST_LOAD = 30;

/**
 * @param {Page} page
 * @param {string} title
 * @param {WaitSite[]} waits
 */
export const waitTable = (page, title, waits) =>
  dataTable(page, { id: `${page.state.tab}-waits`, title, least: 5 }, waits, [
    numberColumn("Time", ({ time }) => time, timeWord),
    numberColumn("Calls", ({ calls }) => calls),
    textColumn("Call", ({ name }) => name),
    placeColumn(page, "Line", ({ place }) => place),
  ]);

/** @param {{name: string, kind: string, depth: number}} load */
function loadCell({ name, kind, depth }) {
  const cell = make("td", {}, clamped(name));
  if (kind !== "file") cell.firstElementChild?.append(faint(` (${kind})`));
  cell.style.paddingLeft = `${10 + 12 * Math.min(depth, DEEPEST_LOAD)}px`;
  return cell;
}

/** @param {Page} page */
export function bootPanel(page) {
  const { unit } = page.sums;
  const { loads, gems, initializers, files, waits } = bootCosts(page.model, chosenFilters(page), unit);
  if (loads[0].total === 0) return [warning("Nothing that is selected was loading a file.")];
  const totalOf = (/** @type {{total: number}} */ row) => row.total;
  const word = (/** @type {number} */ weight) => weightWord(unit, weight);
  const total = costColumn("Total", totalOf, unit, sumOf(gems.map(totalOf)));
  const name = textColumn("Name", (/** @type {BootRow} */ row) => row.name);
  const later = numberColumn("After its require", (/** @type {BootRow} */ row) => row.later, word);
  const unused = (/** @type {BootRow} */ gem) => (page.model.unusedGems.includes(gem.name) ? " (never seen to run)" : "");
  return [
    ...dataTable(page, { id: "boot-gems", title: "Loading, by gem", least: 10 }, gems, [
      total,
      later,
      textColumn("Gem, with all that it requires", (gem) => gem.name + unused(gem)),
    ]),
    ...dataTable(page, { id: "boot-initializers", title: "Rails initializers", least: 5 }, initializers, [
      total,
      name,
      placeColumn(page, "Hottest line", ({ lines }) => lines.heaviest()),
    ]),
    ...waitTable(page, "Sleep and I/O while loading", waits),
    ...dataTable(page, { id: "by-require", title: "The require tree", least: 25, rank: totalOf }, loadOrder(loads), [
      costColumn("Total", totalOf, unit, loads[0].total),
      numberColumn("Self", ({ self }) => self, word),
      { title: "File or initializer", value: (it) => it.name, cell: loadCell },
      textColumn("Gem", ({ gem }) => gem),
    ]),
    ...dataTable(page, { id: "boot-files", title: "Files, without their requires", least: 5 }, files, [total, name]),
  ];
}
