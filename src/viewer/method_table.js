// The table of methods.
import { callsState, costColumn, dataTable, placeState, textColumn } from "./data_table.js";
import { link, make } from "./dom.js";
import { placeWord } from "./number_format.js";

/** @import { Page } from "./viewer_main.js" */

/** @param {Page} page */
export function methodTable(page) {
  const { model, matches, go } = page;
  const { methodSelf, methodTotal, unit, whole } = page.sums;
  const ids = [...model.methods.keys()].filter((id) => methodTotal[id] > 0 && (!matches || matches[id]));
  ids.sort((a, b) => methodSelf[b] - methodSelf[a] || methodTotal[b] - methodTotal[a]);
  const calls = (/** @type {string} */ view, /** @type {number} */ id) => link(view, () => go(callsState(view, id)));
  return dataTable(page, { id: "by-method", least: 200 }, ids, [
    costColumn("Self", (id) => methodSelf[id], unit, whole),
    costColumn("Total", (id) => methodTotal[id], unit, whole),
    textColumn("Method", (id) => model.methods[id].name, (method) => go(placeState(page, { method, line: 0 }))),
    {
      title: "Place",
      value: (id) => placeWord(model, id),
      cell: (id) => make("td", { className: "faint" }, placeWord(model, id)),
    },
    {
      title: "",
      value: () => 0,
      cell: (id) => make("td", { className: "number" }, calls("callers", id), " · ", calls("callees", id)),
    },
  ]);
}
