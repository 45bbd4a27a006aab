// The selected loading by gem, initializer, file and wait, as src/analysis/boot_costs.c has it.
import { LineWeights, WaitSites } from "./attributions.js";
import { isLoading, weighLoads } from "./require_tree.js";
import { eachSample, selectedSpans, weightOf } from "./selection.js";
import { entryOf } from "./stack_sums.js";

/** @import { Attribution } from "./attributions.js" */
/** @import { Model } from "./model.js" */
/** @import { Unit } from "./number_format.js" */
/** @import { Selection } from "./selection.js" */

/** @typedef {{name: string, total: number, later: number, lines: LineWeights}} BootRow */

/**
 * @template Key
 * @param {Map<Key, BootRow>} rows
 * @param {Key} key
 * @param {string} name
 */
const bootRow = (rows, key, name) => entryOf(rows, key, () => ({ name, total: 0, later: 0, lines: new LineWeights() }));

/**
 * @template {{total: number}} Row
 * @param {Map<unknown, Row>} rows
 */
export const byFallingTotal = (rows) => [...rows.values()].sort((a, b) => b.total - a.total);

/**
 * @param {Model} model
 * @param {Selection} selection
 * @param {Unit} unit
 */
export function bootCosts(model, selection, unit) {
  const { samples, attributions } = model;
  const loads = weighLoads(model, selection, unit);
  /** @type {Map<string | number, BootRow>[]} */
  const [gems, initializers, files] = [new Map(), new Map(), new Map()];
  const waits = new WaitSites();
  const waitLine = (/** @type {Attribution} */ it) => (isLoading(loads, it.stackLoad, it.call) ? it.bootWait : undefined);
  eachSample(model, selection, (sample, inside) => {
    const it = attributions[samples.attribution[sample]];
    if (!isLoading(loads, it.load, it.call)) return;
    const [weight, gem] = [weightOf(model, unit, sample, inside), bootRow(gems, it.gem, it.gem)];
    gem.total += weight;
    if (it.later) gem.later += weight;
    waits.addSample(it, waitLine(it), samples.state[sample], inside);
    if (it.initializer < 0) return;
    const initializer = bootRow(initializers, it.initializer, model.initializers[it.initializer]);
    initializer.total += weight;
    initializer.lines.add(it.appLine, weight);
  });
  for (const span of selectedSpans(model, selection)) waits.addSpan(span, waitLine(attributions[span.attribution]));
  for (const { kind, program, name, self } of loads) {
    if (kind === "file" && !program && self > 0) bootRow(files, name, name).total += self;
  }
  return {
    loads,
    gems: byFallingTotal(gems),
    initializers: byFallingTotal(initializers),
    files: byFallingTotal(files),
    waits: waits.rows(),
  };
}
