// What the selection had in the heap at its peak, by line, as src/analysis/peak_totals.c has it.
import { placeKey } from "./attributions.js";
import { RUNNING } from "./number_format.js";
import { objectTotals } from "./object_totals.js";
import { eachSample, lengthInside, testsOf, weightOf } from "./selection.js";
import { entryOf } from "./stack_sums.js";

/** @import { Model, Place } from "./model.js" */
/** @import { Selection } from "./selection.js" */

/**
 * @typedef {object} PeakRow
 * @property {number} thread
 * @property {number} labels
 * @property {number} time
 * @property {Place} place
 * @property {string} className
 * @property {number} objects
 * @property {number} bytes
 * @property {number} garbage The bytes that no GC ever found alive.
 */

const [ORDINARY_GARBAGE, ALIVE_ONE_IN] = [64 << 20, 4];

/**
 * The process whose peak was furthest above its end.
 * @param {Model} model
 * @param {Selection} selection
 * @param {PeakRow[]} rows
 */
function peakProcess(model, selection, rows) {
  /** @type {Map<number, {image: number, bytes: number, kept: number}>} */
  const sums = new Map();
  const sumOfThread = (/** @type {number} */ thread) => {
    const { image } = model.threads[thread];
    return entryOf(sums, image, () => ({ image, bytes: 0, kept: 0 }));
  };
  for (const { thread, bytes } of rows) sumOfThread(thread).bytes += bytes;
  const peaked = [...sums.values()];
  eachSample(model, selection, (sample, inside, thread) => {
    sumOfThread(thread).kept += weightOf(model, "bytes", sample, inside);
  });
  return peaked.reduce((a, b) => (b.bytes - b.kept > a.bytes - a.kept ? b : a));
}

/**
 * The bytes beyond those that were kept, without ordinary garbage.
 * @param {{bytes: number, garbage: number, kept: number}} line
 */
function spikeOf({ bytes, garbage, kept }) {
  const ordinary = garbage < ORDINARY_GARBAGE && bytes - garbage < Math.floor(bytes / ALIVE_ONE_IN);
  return Math.max(bytes - kept - (ordinary ? garbage : 0), 0);
}

/**
 * Nothing, if no peak is selected.
 * @param {Model} model
 * @param {Selection} selection
 */
export function peakTotals(model, selection) {
  const tests = testsOf(model, selection);
  const passes = (/** @type {PeakRow} */ { thread, labels, time }) =>
    tests.threads[thread] && tests.labels[labels] && lengthInside(selection, time, 0) === 0;
  const rows = tests.states[RUNNING] ? model.peak.filter(passes) : [];
  if (rows.length === 0) return null;
  const { image, bytes, kept } = peakProcess(model, selection, rows);
  const own = rows.filter(({ thread }) => model.threads[thread].image === image);
  /** @type {Map<string, {heaviest: PeakRow, objects: number, bytes: number, garbage: number, kept: number}>} */
  const lines = new Map();
  for (const row of own) {
    const line = entryOf(lines, placeKey(row.place), () => ({ heaviest: row, objects: 0, bytes: 0, garbage: 0, kept: 0 }));
    line.objects += row.objects;
    line.bytes += row.bytes;
    line.garbage += row.garbage;
    if (row.bytes >= line.heaviest.bytes) line.heaviest = row;
  }
  const threads = [...model.threads.keys()].filter((id) => tests.threads[id] && model.threads[id].image === image);
  for (const site of objectTotals(model, { ...selection, threads }).sites) {
    const line = lines.get(placeKey(site));
    if (line) line.kept += site.bytes;
  }
  const sites = [...lines.values()].sort((a, b) => spikeOf(b) - spikeOf(a) || b.bytes - a.bytes);
  const whole = own.length === model.peak.filter(({ thread }) => model.threads[thread].image === image).length;
  return { time: own[0].time, bytes: (whole && model.threads[own[0].thread].peakBytes) || bytes, kept, sites };
}
