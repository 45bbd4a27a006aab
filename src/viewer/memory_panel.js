// The selected objects, by class and by the line that made them, and each process's memory.
import { costColumn, dataTable, numberColumn, placeColumn, textColumn } from "./data_table.js";
import { processTotals } from "./memory_timeline.js";
import { bytesWord, plural } from "./number_format.js";
import { objectTotals } from "./object_totals.js";
import { sumOf } from "./summary_panel.js";

/** @import { Column } from "./data_table.js" */
/** @import { ObjectRow } from "./object_totals.js" */
/** @import { Page } from "./viewer_main.js" */

/**
 * @param {Page} page
 * @param {string} id
 * @param {string} title
 * @param {ObjectRow[]} rows
 * @param {Column<ObjectRow>[]} more
 */
function objectTable(page, id, title, rows, ...more) {
  const [bytes, objects] = [sumOf(rows.map((it) => it.bytes)), sumOf(rows.map((it) => it.objects))];
  const heading = `${title}: ${plural(objects, "object")}, ${bytesWord(bytes)}`;
  return dataTable(page, { id, title: heading, least: 10 }, rows, [
    costColumn("Bytes", (it) => it.bytes, "bytes", bytes),
    costColumn("Objects", (it) => it.objects, "objects", objects),
    textColumn("Class", (it) => it.className || "any"),
    ...more,
  ]);
}

/** @param {Page} page */
function processTable(page) {
  return dataTable(page, { id: "by-process", title: "Processes, in the selected time" }, processTotals(page), [
    numberColumn("RSS at first", ({ rss }) => rss[0] ?? 0, bytesWord),
    numberColumn("At last", ({ rss }) => rss.at(-1) ?? 0, bytesWord),
    numberColumn("At most", ({ peak }) => peak, bytesWord),
    numberColumn("Heap slots at last", ({ slots }) => slots),
    numberColumn("Minor GCs", ({ minorGcs }) => minorGcs),
    numberColumn("Major GCs", ({ majorGcs }) => majorGcs),
    textColumn("Process", ({ pid }) => String(pid)),
  ]);
}

/** @param {Page} page */
export function memoryPanel(page) {
  if (!page.model.samples.objects) return processTable(page);
  const { sites, classes } = objectTotals(page.model, page.state);
  const what = page.model.mode === "retained" ? "Still alive" : "Allocated";
  const line = placeColumn(page, "Line", (/** @type {ObjectRow} */ site) => site);
  return [
    ...objectTable(page, "by-site", `${what}, by the line that made them`, sites, line),
    ...objectTable(page, "by-class", `${what}, by class`, classes),
    ...processTable(page),
  ];
}
