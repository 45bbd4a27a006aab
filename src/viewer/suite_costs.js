// The selected part of a test suite by phase, example, factory, hook and wait, as src/analysis/suite_costs.c has it.
import { LineWeights, WaitSites } from "./attributions.js";
import { byFallingTotal } from "./boot_costs.js";
import { IDLE, WAITING } from "./number_format.js";
import { isLoading, weighLoads } from "./require_tree.js";
import { eachSample, selectedSpans, weightOf } from "./selection.js";
import { entryOf } from "./stack_sums.js";

/** @import { Attribution } from "./attributions.js" */
/** @import { Model, Span } from "./model.js" */
/** @import { Unit } from "./number_format.js" */
/** @import { Selection } from "./selection.js" */

/** @typedef {Map<string, number>} Tally */
/** @typedef {{name: string, total: number, count: number, direct: number, makes: Tally, lines: LineWeights}} Factory */

const [EXAMPLE, FACTORY] = ["example: ", "factory: "];

/**
 * @param {Tally} tally
 * @param {string} key
 * @param {number} amount
 */
const addTo = (tally, key, amount) => tally.set(key, (tally.get(key) ?? 0) + amount);

/**
 * @param {Model} model
 * @param {number} thread
 * @param {number} labels
 */
const exampleKey = ({ labelSets }, thread, labels) => `${thread}:${labelSets[labels].get("example")}`;

/**
 * @param {Model} model
 * @param {Span[]} spans
 */
function examplesOf(model, spans) {
  const examples = spans.flatMap((span) => {
    const location = span.name.startsWith(EXAMPLE) && model.labelSets[span.labels].get("location");
    if (!location) return [];
    const name = span.name.slice(EXAMPLE.length, -` (${location})`.length);
    return [{ span, name, location, phases: /** @type {Tally} */ (new Map()) }];
  });
  return examples.sort((a, b) => b.span.length - a.span.length);
}

/**
 * A call is direct unless another factory made it.
 * @param {Model} model
 * @param {Span[]} spans
 */
function factoriesOf(model, spans) {
  /** @type {Map<string, Factory>} */
  const factories = new Map();
  /** @type {{span: Span, factory: Factory} | undefined} */
  let root;
  for (const span of spans.filter(({ name }) => name.startsWith(FACTORY))) {
    const name = span.name.slice(FACTORY.length);
    const first = () => ({ name, total: 0, count: 0, direct: 0, makes: new Map(), lines: new LineWeights() });
    const factory = entryOf(factories, name, first);
    factory.count++;
    factory.total += span.length;
    if (root?.span.thread === span.thread && span.start < root.span.start + root.span.length) {
      addTo(root.factory.makes, name, 1);
      continue;
    }
    root = { span, factory };
    factory.direct++;
    factory.lines.add(model.attributions[span.attribution].appLine, span.length);
  }
  return byFallingTotal(factories);
}

/**
 * The threads that run tests, and when the first test began. Without examples, the stacks show that.
 * @param {Model} model
 * @param {Selection} selection
 * @param {Span[]} examples
 */
function testRuns(model, selection, examples) {
  const runs = { threads: new Set(), began: Infinity };
  const add = (/** @type {number} */ thread, /** @type {number} */ start) => {
    runs.threads.add(thread);
    runs.began = Math.min(runs.began, Math.max(start, selection.from));
  };
  for (const { thread, start } of examples) add(thread, start);
  if (examples.length > 0) return runs;
  eachSample(model, selection, (sample, _, thread) => {
    if (model.attributions[model.samples.attribution[sample]].setupPhase !== "other") add(thread, model.samples.start[sample]);
  });
  return runs;
}

/**
 * Nothing, if no test is selected.
 * @param {Model} model
 * @param {Selection} selection
 * @param {Unit} unit
 */
export function suiteCosts(model, selection, unit) {
  const { samples, attributions } = model;
  const [loads, spans] = [weighLoads(model, selection, unit), selectedSpans(model, selection)];
  const examples = examplesOf(model, spans);
  const runs = testRuns(model, selection, examples.map(({ span }) => span));
  if (runs.threads.size === 0) return null;
  const byKey = new Map(examples.map((it) => [exampleKey(model, it.span.thread, it.span.labels), it.phases]));
  const [phases, waits] = [/** @type {Tally} */ (new Map()), new WaitSites()];
  /** @type {Map<number, {method: number, phase: string, total: number}>} */
  const setups = new Map();
  const waitLine = (/** @type {Attribution} */ it) => (isLoading(loads, it.stackLoad, it.call) ? undefined : it.suiteWait);
  for (const span of spans) waits.addSpan(span, waitLine(attributions[span.attribution]));
  eachSample(model, selection, (sample, inside, thread) => {
    const [it, state] = [attributions[samples.attribution[sample]], samples.state[sample]];
    const loading = isLoading(loads, it.load, it.call);
    const phase = loading ? "loading" : it.phase;
    // Other threads count only for what they load before the first example, as the parent of parallel workers does.
    const loadsFirst = loading && Math.max(samples.start[sample], selection.from) < runs.began;
    if (runs.threads.has(thread) ? phase === "other" && (state === IDLE || state === WAITING) : !loadsFirst) return;
    const weight = weightOf(model, unit, sample, inside);
    addTo(phases, phase, weight);
    const own = byKey.get(exampleKey(model, thread, samples.labels[sample]));
    if (own) addTo(own, phase, weight);
    if (it.waitKind !== "other") waits.addSample(it, waitLine(it), state, inside);
    if (loading || it.setup < 0) return;
    entryOf(setups, it.setup, () => ({ method: it.setup, phase: it.setupPhase, total: 0 })).total += weight;
  });
  return { examples, factories: factoriesOf(model, spans), phases, setups: byFallingTotal(setups), waits: waits.rows() };
}
