// The selected objects by line, holder and class; the heap at its peak; and each process's memory.
import { costColumn, dataTable, numberColumn, placeColumn, textColumn } from "./data_table.js";
import { warning } from "./dom.js";
import { processTotals } from "./memory_timeline.js";
import { bytesWord, countWord, plural, timeWord } from "./number_format.js";
import { objectTotals } from "./object_totals.js";
import { nanoseconds, reportPlaceColumn, unfilteredNote } from "./report_tables.js";
import { sumOf } from "./summary_panel.js";

/** @import { Column } from "./data_table.js" */
/** @import { ObjectRow } from "./object_totals.js" */
/** @import { ReportPlace } from "./report_tables.js" */
/** @import { Page } from "./viewer_main.js" */

/**
 * @typedef {object} Peak
 * @property {number} time
 * @property {number} bytes
 * @property {number} bytes_at_end
 * @property {(ReportPlace & {class: ?string, objects: number, bytes: number, bytes_at_end: number})[]} sites
 */

const LEAST_SPIKE = 1 << 20;

/** @param {ObjectRow} row */
function chainWords({ chain, length }) {
  const size = /(String|Buffer)$/.test(chain) ? bytesWord(length) : countWord(length);
  return `${chain.replaceAll("\n", " > ")}${length ? ` of ${size}` : ""}`;
}

/**
 * @param {Page} page
 * @param {{id: string, title: string, all?: ObjectRow[]}} about Shares are of `all`, if there are more than the rows.
 * @param {ObjectRow[]} rows
 * @param {Column<ObjectRow>[]} more
 */
function objectTable(page, { id, title, all }, rows, more) {
  const [bytes, objects] = [sumOf((all ?? rows).map((it) => it.bytes)), sumOf((all ?? rows).map((it) => it.objects))];
  const heading = all ? title : `${title}: ${plural(objects, "object")}, ${bytesWord(bytes)}`;
  return dataTable(page, { id, title: heading, least: 5 }, rows, [
    costColumn("Bytes", (it) => it.bytes, "bytes", bytes),
    costColumn("Objects", (it) => it.objects, "objects", objects),
    ...more,
  ]);
}

/** @param {Page} page */
function peakTable(page) {
  const { peak } = page.model.report;
  if (!peak || peak.bytes - peak.bytes_at_end < LEAST_SPIKE) return [];
  const title = `In the heap at its peak, ${timeWord(nanoseconds(peak.time))} in: ${bytesWord(peak.bytes)}`;
  const table = dataTable(page, { id: "by-peak", title, least: 5 }, peak.sites, [
    costColumn("Bytes", ({ bytes }) => bytes, "bytes", peak.bytes),
    numberColumn("Objects", ({ objects }) => objects),
    numberColumn("At the end", (site) => site.bytes_at_end, bytesWord),
    textColumn("Led by", (site) => site.class ?? ""),
    reportPlaceColumn(page, "Line"),
  ]);
  return [...unfilteredNote(page, "the peak"), ...table];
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
  const { model, state } = page;
  if (!model.samples.objects) return processTable(page);
  const { sites, classes, holders } = objectTotals(model, state);
  const what = model.mode === "retained" ? "Still alive" : "Allocated";
  /** @type {Column<ObjectRow>[]} */
  const [className, line, heldBy] = [
    textColumn("Class", (row) => row.className || "any"),
    placeColumn(page, "Line", (row) => row),
    textColumn("Held by", chainWords),
  ];
  const stopped = model.report.heap_walk?.stopped_by;
  const spiked = model.findings.some(({ kind }) => kind === "memory_spike");
  const siteColumns = [className, line, ...(holders.length > 0 ? [heldBy] : [])];
  return [
    ...(spiked ? peakTable(page) : []),
    ...objectTable(page, { id: "by-site", title: `${what}, by the line that made them` }, sites, siteColumns),
    ...(stopped ? [warning(`Holders are missing: the walk of the heap was stopped by ${stopped}.`)] : []),
    ...objectTable(page, { id: "by-chain", title: `${what}, by what holds them`, all: sites }, holders, [heldBy]),
    ...objectTable(page, { id: "by-class", title: `${what}, by class` }, classes, [className]),
    ...(spiked ? [] : peakTable(page)),
    ...processTable(page),
  ];
}
