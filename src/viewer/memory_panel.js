// The selected objects by line, holder and class; the heap at its peak; and each process's memory.
import { chosenFilters } from "./attributions.js";
import { costColumn, dataTable, numberColumn, placeColumn, textColumn } from "./data_table.js";
import { warning } from "./dom.js";
import { processTotals } from "./memory_timeline.js";
import { bytesWord, countWord, plural, timeWord } from "./number_format.js";
import { objectTotals } from "./object_totals.js";
import { peakTotals } from "./peak_totals.js";
import { sumOf } from "./summary_panel.js";

/** @import { Column } from "./data_table.js" */
/** @import { ObjectRow } from "./object_totals.js" */
/** @import { Page } from "./viewer_main.js" */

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
  const peak = peakTotals(page.model, chosenFilters(page));
  if (!peak || peak.bytes - peak.kept < LEAST_SPIKE) return [];
  const title = `In the heap at its peak, ${timeWord(peak.time)} in: ${bytesWord(peak.bytes)}`;
  return dataTable(page, { id: "by-peak", title, least: 5 }, peak.sites, [
    costColumn("Bytes", ({ bytes }) => bytes, "bytes", peak.bytes),
    numberColumn("Objects", ({ objects }) => objects),
    numberColumn("At the end", ({ kept }) => kept, bytesWord),
    textColumn("Led by", ({ heaviest }) => heaviest.className),
    placeColumn(page, "Line", ({ heaviest }) => heaviest.place),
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
  const stopped = model.walkStoppedBy;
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
