// The tree of loads with the selection's weights, as src/analysis/require_tree.c has it.
import { eachSample, weightOf } from "./selection.js";

/** @import { Model } from "./model.js" */
/** @import { Unit } from "./number_format.js" */
/** @import { Selection } from "./selection.js" */

/** @typedef {{parent: number, kind: string, name: string, gem: string, mayBeProgram: boolean}} LoadData */
/** @typedef {ReturnType<typeof weighLoads>[number]} Load */

const [PROGRAM_PARTS, END_PARTS] = [5, 20];

/**
 * Item 0 is the root. The own time of a load that runs the `program` is not loading.
 * @param {Model} model
 * @param {Selection} selection
 * @param {Unit} unit
 */
export function weighLoads(model, selection, unit) {
  const { samples, threads, attributions } = model;
  const unweighed = { self: 0, total: 0, end: 0, thread: 0, encloses: false, program: false };
  const root = { parent: 0, kind: "", name: "", gem: "", mayBeProgram: false };
  const loads = [root, ...model.loads].map((load) => ({ ...load, ...unweighed }));
  const sampled = threads.map(() => ({ start: NaN, end: 0 }));
  eachSample(model, selection, (sample, inside, thread) => {
    const [start, first] = [Math.max(samples.start[sample], selection.from), Number.isNaN(sampled[thread].start)];
    if (first) sampled[thread].start = start;
    sampled[thread].end = start + inside;
    const load = loads[attributions[samples.attribution[sample]].load];
    if (load === loads[0]) return;
    load.self += weightOf(model, unit, sample, inside);
    load.end = start + inside;
    load.thread = thread;
    load.encloses ||= first && !threads[thread].fromStart;
  });
  for (const load of loads.slice(1).reverse()) {
    loads[load.parent].total += load.total += load.self;
    loads[load.parent].encloses ||= load.encloses;
    if (load.kind !== "file" || load.self === 0 || !(load.mayBeProgram || load.encloses)) continue;
    const { start, end } = sampled[load.thread];
    const lasts = end - load.end <= (end - start) / END_PARTS;
    load.program = lasts && (samples.objects || load.self >= Math.floor((end - start) / PROGRAM_PARTS));
  }
  return loads;
}

/**
 * @param {Load[]} loads
 * @param {number} load
 * @param {boolean} call As in an Attribution.
 */
export const isLoading = (loads, load, call) => load > 0 && (call || !loads[load].program);

/**
 * The loads that have weight: each before its children, and siblings by falling total.
 * @param {Load[]} loads
 */
export function loadOrder(loads) {
  const children = loads.map(() => /** @type {number[]} */ ([]));
  const lightFirst = [...loads.keys()].reverse().sort((a, b) => loads[a].total - loads[b].total);
  for (const id of lightFirst) if (id > 0 && loads[id].total > 0) children[loads[id].parent].push(id);
  const rows = [];
  const open = children[0].map((id) => ({ id, depth: 0 }));
  for (let next = open.pop(); next; next = open.pop()) {
    rows.push({ ...loads[next.id], depth: next.depth });
    for (const id of children[next.id]) open.push({ id, depth: next.depth + 1 });
  }
  return rows;
}
