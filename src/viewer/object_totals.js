// The selected objects by class, and by the line that made them, as src/analysis/object_totals.c has them.
import { appFramesOf } from "./groups.js";
import { ANY_METHOD } from "./model.js";
import { eachSample, weightOf } from "./selection.js";
import { entryOf, innermost } from "./stack_sums.js";

/** @import { Model, Place } from "./model.js" */
/** @import { Selection } from "./selection.js" */

/** @typedef {Place & {className: string, objects: number, bytes: number}} ObjectRow */

/**
 * @param {Map<string, ObjectRow>} rows
 * @param {ObjectRow} row
 */
function addObjects(rows, row) {
  const sum = entryOf(rows, `${row.method}:${row.line}:${row.className}`, () => ({ ...row, objects: 0, bytes: 0 }));
  sum.objects += row.objects;
  sum.bytes += row.bytes;
}

/** @param {Map<string, ObjectRow>} rows */
const byBytes = (rows) => [...rows.values()].sort((a, b) => b.bytes - a.bytes || b.objects - a.objects);

/**
 * @param {Model} model
 * @param {Selection} selection
 */
export function objectTotals(model, selection) {
  const { samples, stacks, strings } = model;
  const app = appFramesOf(model);
  const anyMethod = innermost(stacks, model.methods.map(({ level }) => level >= ANY_METHOD));
  /** @type {Map<string, ObjectRow>[]} */
  const [sites, classes] = [new Map(), new Map()];
  eachSample(model, selection, (sample, inside) => {
    const site = app[samples.stack[sample]] || anyMethod[samples.stack[sample]];
    addObjects(sites, {
      method: site ? stacks.method[site] : -1,
      line: stacks.line[site],
      className: strings[samples.className[sample]],
      objects: weightOf(model, "objects", sample, inside),
      bytes: weightOf(model, "bytes", sample, inside),
    });
  });
  for (const site of sites.values()) if (site.className) addObjects(classes, { ...site, method: -1, line: 0 });
  return { sites: byBytes(sites), classes: byBytes(classes) };
}
