// The selected objects by class, by the line that made them, and by what holds them, as src/analysis/object_totals.c
// and holder_totals.c have them.
import { appFramesOf } from "./groups.js";
import { ANY_METHOD } from "./model.js";
import { eachSample, weightOf } from "./selection.js";
import { entryOf, innermost } from "./stack_sums.js";

/** @import { Model, Place } from "./model.js" */
/** @import { Selection } from "./selection.js" */

/**
 * `chain` has a line for each step from a root, and `length` is the last step's.
 * @typedef {Place & {className: string, chain: string, length: number, objects: number, bytes: number}} ObjectRow
 */

const GROWTH = "(growth of older objects)";

/** @param {ObjectRow} row */
const siteKey = ({ method, line, className }) => `${method}:${line}:${className}`;

/**
 * Sums the rows with the same key, the largest first. A sum has the other fields of its first row.
 * @param {ObjectRow[]} rows
 * @param {(row: ObjectRow) => string} keyOf
 */
function sumRows(rows, keyOf) {
  /** @type {Map<string, ObjectRow>} */
  const sums = new Map();
  for (const row of rows) {
    const sum = entryOf(sums, keyOf(row), () => ({ ...row, objects: 0, bytes: 0 }));
    sum.objects += row.objects;
    sum.bytes += row.bytes;
    if (row.chain === sum.chain) sum.length = Math.max(sum.length, row.length);
  }
  return [...sums.values()].sort((a, b) => b.bytes - a.bytes || b.objects - a.objects);
}

/**
 * A row for each stack, class and holder.
 * @param {Model} model
 * @param {Selection} selection
 */
function objectRows(model, selection) {
  const { samples, stacks, strings, methods } = model;
  const app = appFramesOf(model);
  const anyMethod = innermost(stacks, methods.map(({ level, name }) => level >= ANY_METHOD || name === GROWTH));
  /** @type {Map<string, ObjectRow>} */
  const rows = new Map();
  eachSample(model, selection, (sample, inside) => {
    const site = app[samples.stack[sample]] || anyMethod[samples.stack[sample]];
    const row = entryOf(rows, `${site}:${samples.className[sample]}:${samples.holder[sample]}`, () => {
      const steps = strings[samples.holder[sample]].split("\n");
      const held = { length: Number(steps.pop()), chain: steps.join("\n") };
      const place = { method: site ? stacks.method[site] : -1, line: stacks.line[site] };
      return { ...place, ...held, className: strings[samples.className[sample]], objects: 0, bytes: 0 };
    });
    row.objects += weightOf(model, "objects", sample, inside);
    row.bytes += weightOf(model, "bytes", sample, inside);
  });
  return [...rows.values()];
}

/**
 * A site's chain is the one that holds most of its bytes.
 * @param {Model} model
 * @param {Selection} selection
 */
export function objectTotals(model, selection) {
  const rows = sumRows(objectRows(model, selection), (row) => `${siteKey(row)}\n${row.chain}`);
  const held = rows.filter(({ chain }) => chain);
  return {
    sites: sumRows([...held, ...rows.filter(({ chain }) => !chain)], siteKey),
    classes: sumRows(rows.filter(({ className }) => className), ({ className }) => className),
    holders: sumRows(held, ({ chain }) => chain),
  };
}
