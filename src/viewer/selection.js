// What the visitor has selected, and its sums. The rules are those of src/analysis/filter.c.
import { STATE_WORDS } from "./number_format.js";
import { entryOf, totalsOf } from "./stack_sums.js";

/** @import { Model, Span } from "./model.js" */
/** @import { Unit } from "./number_format.js" */

/**
 * @typedef {object} Selection
 * @property {number[]} threads Empty for all, like `states`.
 * @property {number[]} states
 * @property {string[]} labels A key, its value, the next key, and so on.
 * @property {number} request Its number; or ANY_REQUEST, or 0 for other work too.
 * @property {number} from
 * @property {number} to
 */

/** @typedef {ReturnType<typeof weigh>} Sums */

export const ANY_REQUEST = -1;

/** @param {Selection} selection */
export const byThreadAlone = ({ states, labels, request, from, to }) =>
  states.length + labels.length === 0 && request === 0 && from === 0 && to === Infinity;

/** @param {string[]} labels */
export const labelMap = (labels) => new Map(labels.flatMap((key, i) => (i % 2 ? [] : [[key, labels[i + 1]]])));

/**
 * Whether each thread, state, label set and request passes.
 * @param {Model} model
 * @param {Selection} selection
 */
export function testsOf(model, selection) {
  const wanted = [...labelMap(selection.labels)];
  const threads = new Set(selection.threads);
  const requests = [selection.request === 0];
  for (const { number, outer } of model.requests) {
    requests.push(selection.request <= 0 || selection.request === number || (outer > 0 && requests[outer]));
  }
  return {
    threads: model.threads.map((_, thread) => threads.size === 0 || threads.has(thread)),
    states: STATE_WORDS.map((_, state) => selection.states.length === 0 || selection.states.includes(state)),
    labels: model.labelSets.map((set) => wanted.every(([key, value]) => set.get(key) === value)),
    requests,
  };
}

/**
 * How much of a stretch of time is in the range; -1 if it is outside.
 * @param {Selection} selection
 * @param {number} start
 * @param {number} length
 */
export function lengthInside({ from, to }, start, length) {
  if (from === 0 && to === Infinity) return length;
  const inside = Math.min(start + length, to) - Math.max(start, from);
  return inside > 0 || (length === 0 && start >= from && start < to) ? inside : -1;
}

/**
 * Calls `visit` with each selected sample, and the length of it that is in the range.
 * @param {Model} model
 * @param {Selection} selection
 * @param {(sample: number, inside: number, thread: number) => void} visit
 */
export function eachSample(model, selection, visit) {
  const { start, length, labels, state, request, background } = model.samples;
  const tests = testsOf(model, selection);
  model.threads.forEach(({ first, end }, thread) => {
    for (let i = first; tests.threads[thread] && i < end && start[i] < selection.to; i++) {
      if (!tests.states[state[i]] || !tests.labels[labels[i]] || !tests.requests[request[i]]) continue;
      if (background[i] && selection.request !== 0) continue;
      const inside = lengthInside(selection, start[i], length[i]);
      if (inside >= 0) visit(i, inside, thread);
    }
  });
}

/**
 * The weight of the part of a sample that is in the range.
 * @param {Model} model
 * @param {Unit} unit
 * @param {number} sample
 * @param {number} inside
 */
export function weightOf({ samples }, unit, sample, inside) {
  const weight = unit === "bytes" ? samples.bytes[sample] : samples.weight[sample];
  return inside === samples.length[sample] ? weight : Math.round(weight * (inside / samples.length[sample]));
}

/**
 * @param {Model} model
 * @param {Selection} selection
 * @param {Unit} unit
 * @param {Uint8Array} outer By stack: no caller has the same method.
 */
export function weigh(model, selection, unit, outer) {
  const { samples, stacks, methods } = model;
  const self = new Float64Array(stacks.count);
  let states = STATE_WORDS.map(() => 0);
  eachSample(model, selection, (sample, inside) => {
    self[samples.stack[sample]] += weightOf(model, unit, sample, inside);
    states[samples.state[sample]] += inside;
  });
  const total = totalsOf(stacks, self);
  const [methodSelf, methodTotal] = [new Float64Array(methods.length), new Float64Array(methods.length)];
  for (let id = 1; id < stacks.count; id++) {
    methodSelf[stacks.method[id]] += self[id];
    if (outer[id]) methodTotal[stacks.method[id]] += total[id];
  }
  // Counters are more exact than samples, but they are for a thread's whole time.
  if (byThreadAlone(selection)) {
    const { threads } = testsOf(model, selection);
    for (const [thread, method, weight] of model.calleeWeights) if (threads[thread]) methodTotal[method] += weight;
    const chosen = model.threads.filter((_, thread) => threads[thread]);
    states = states.map((_, state) => chosen.reduce((sum, thread) => sum + thread.states[state], 0));
  }
  return { unit, self, total, states, whole: total[0], methodSelf, methodTotal };
}

/**
 * The index after a thread's last sample that begins by `time`.
 * @param {Model} model
 * @param {number} thread
 * @param {number} time
 */
export function samplesUntil({ samples, threads }, thread, time) {
  let { first: low, end: high } = threads[thread];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (samples.start[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * Makes a test of whether the selected samples cover more of a span than their edges could by chance.
 * @param {Model} model
 * @param {Selection} selection
 */
function coverTest(model, selection) {
  const { start, length } = model.samples;
  const sums = new Float64Array(start.length + 1);
  eachSample(model, selection, (sample) => (sums[sample + 1] = length[sample]));
  for (let i = 0; i < start.length; i++) sums[i + 1] += sums[i];
  const before = (/** @type {number} */ thread, /** @type {number} */ time) => {
    const next = samplesUntil(model, thread, time);
    if (next === model.threads[thread].first) return sums[next];
    return Math.min(sums[next], sums[next - 1] + time - start[next - 1]);
  };
  return (/** @type {Span} */ { thread, start, length }) => {
    const covered = before(thread, start + (length || 1)) - before(thread, start);
    return 2 * covered >= (length || 1) || covered > 2 * model.threads[thread].interval;
  };
}

/**
 * The selected spans, cut to the range.
 * @param {Model} model
 * @param {Selection} selection
 */
export function selectedSpans(model, selection) {
  const tests = testsOf(model, selection);
  const spans = [];
  for (const span of model.spans) {
    const length = lengthInside(selection, span.start, span.length);
    if (length < 0 || !tests.threads[span.thread] || !tests.labels[span.labels]) continue;
    if (!tests.requests[span.request]) continue;
    spans.push(length === span.length ? span : { ...span, start: Math.max(span.start, selection.from), length });
  }
  return selection.states.length > 0 && spans.length > 0 ? spans.filter(coverTest(model, selection)) : spans;
}

/**
 * Counts and sums spans by name, the longest first.
 * @param {Span[]} spans
 */
export function spanTotals(spans) {
  /** @type {Map<string, {name: string, count: number, time: number, longest: Span}>} */
  const totals = new Map();
  for (const span of spans) {
    const total = entryOf(totals, span.name, () => ({ name: span.name, count: 0, time: 0, longest: span }));
    total.count++;
    total.time += span.length;
    if (span.length > total.longest.length) total.longest = span;
  }
  return [...totals.values()].sort((a, b) => b.time - a.time);
}

/**
 * The requests that have selected work, or that pass by their own thread and labels. One that the range cuts is not
 * whole.
 * @param {Model} model
 * @param {Selection} selection
 * @param {Span[]} spans The selected ones.
 */
export function selectedRequests(model, selection, spans) {
  const tests = testsOf(model, selection);
  const working = new Uint8Array(model.requests.length + 1);
  if (model.requests.length > 0) eachSample(model, selection, (sample) => (working[model.samples.request[sample]] = 1));
  for (const span of spans) working[span.request] = 1;
  return model.requests.flatMap((request) => {
    const inside = lengthInside(selection, request.start, request.length);
    const passes = selection.states.length === 0 && tests.threads[request.thread] && tests.labels[request.labels];
    if (inside < 0 || !tests.requests[request.number] || !(passes || working[request.number])) return [];
    return [inside === request.length ? request : { ...request, whole: false }];
  });
}
