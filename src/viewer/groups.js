// The selection by gem, or by the values of a label: the rows of --by, as src/analysis/groups.c has them.
import { SPENDING_METHOD } from "./model.js";
import { IDLE, WAITING } from "./number_format.js";
import { eachSample, weightOf } from "./selection.js";
import { entryOf, innermost } from "./stack_sums.js";

/** @import { Model, Place, Request, Span } from "./model.js" */
/** @import { Page } from "./viewer_main.js" */

/**
 * @typedef {object} Group
 * @property {string} name
 * @property {number} total
 * @property {number} onCpu
 * @property {Map<number, number>} lines The weight by the stack that ends at the line which is charged.
 * @property {number[]} lengths Of its whole requests, rising.
 * @property {number} queries
 * @property {Request[]} counted Those whose objects were counted.
 */

/** @param {Model} model */
export const spendersOf = ({ stacks, methods }) => innermost(stacks, methods.map((it) => it.level >= SPENDING_METHOD));

/** @param {Model} model */
export const appFramesOf = ({ stacks, methods }) => innermost(stacks, methods.map((it) => it.origin === "app"));

/** @param {Model["methods"][number] | undefined} method */
export function gemName(method) {
  if (!method || method.file < 0) return "(unknown)";
  return method.gem || (method.origin === "app" ? "(app)" : "(standard library)");
}

/**
 * @param {Map<string, Group>} groups
 * @param {string} name
 */
const groupNamed = (groups, name) =>
  entryOf(groups, name, () => ({ name, total: 0, onCpu: 0, lines: new Map(), lengths: [], queries: 0, counted: [] }));

/**
 * @param {Page} page
 * @param {(sample: number, thread: number) => string | undefined} nameOf
 * @param {(stack: number) => number} charged
 */
function sumGroups({ model, state, sums }, nameOf, charged) {
  /** @type {Map<string, Group>} */
  const groups = new Map();
  eachSample(model, state, (sample, inside, thread) => {
    const name = nameOf(sample, thread);
    if (!name) return;
    const group = groupNamed(groups, name);
    const weight = weightOf(model, sums.unit, sample, inside);
    const line = charged(model.samples.stack[sample]);
    group.total += weight;
    if (model.samples.state[sample] !== IDLE && model.samples.state[sample] !== WAITING) group.onCpu += weight;
    if (line) group.lines.set(line, (group.lines.get(line) ?? 0) + weight);
  });
  return groups;
}

/** @param {Map<string, Group>} groups */
const ranked = (groups) =>
  [...groups.values()].filter((it) => it.total > 0 || it.lengths.length > 0).sort((a, b) => b.total - a.total);

/** @param {Page} page */
export function groupsByGem(page) {
  const { stacks, samples, methods } = page.model;
  const spenders = spendersOf(page.model);
  const names = Array.from(spenders, (spender) => gemName(spender ? methods[stacks.method[spender]] : undefined));
  return ranked(sumGroups(page, (sample) => names[samples.stack[sample]], (stack) => spenders[stack]));
}

/** @param {Model} model */
function appLineOf(model) {
  const [app, spenders] = [appFramesOf(model), spendersOf(model)];
  return (/** @type {number} */ stack) => app[stack] || spenders[stack];
}

/** @param {Page} page */
export function groupsByEntry(page) {
  const { stacks, samples, methods } = page.model;
  const names = [""];
  for (let id = 1; id < stacks.count; id++) {
    const { name, origin } = methods[stacks.method[id]];
    names.push(names[stacks.parent[id]] || (origin === "app" && !name.startsWith("<") ? name : ""));
  }
  const rows = ranked(sumGroups(page, (sample) => names[samples.stack[sample]], appLineOf(page.model)));
  return { rows, ofAll: false };
}

/**
 * Where no request has the label, each unbroken stretch of a thread's time with one value counts as one.
 * @param {Page} page
 * @param {(string | undefined)[]} values By label set.
 * @param {Map<string, Group>} groups
 */
function addStretches({ model, state }, values, groups) {
  /** @type {{thread: number, value: string | undefined, end: number}} */
  let last = { thread: -1, value: "", end: 0 };
  eachSample(model, state, (sample, inside, thread) => {
    const start = Math.max(model.samples.start[sample], state.from);
    const value = values[model.samples.labels[sample]];
    const lengths = groups.get(value ?? "")?.lengths ?? [];
    if (thread !== last.thread || value !== last.value || start > last.end) lengths.push(inside);
    else lengths[lengths.length - 1] += start + inside - last.end;
    last = { thread, value, end: start + inside };
  });
}

/**
 * Times the groups by their whole requests, and gives the group of each by its number.
 * @param {Model} model
 * @param {string} key
 * @param {Request[]} requests
 * @param {Map<string, Group>} groups
 */
function addRequests(model, key, requests, groups) {
  /** @type {Map<number, Group>} */
  const byRequest = new Map();
  for (const request of requests) {
    const name = request.key === key ? request.name : model.labelSets[request.labels].get(key);
    const group = name && request.key === key ? groupNamed(groups, name) : groups.get(name ?? "");
    if (!group || !request.whole) continue;
    byRequest.set(request.number, group);
    // A job that ran inside a request has its labels, but is already part of its duration and its objects.
    const outer = model.requests[request.outer - 1];
    if (outer && request.key !== key && name === model.labelSets[outer.labels].get(key)) continue;
    group.lengths.push(request.length);
    if (request.counted) group.counted.push(request);
  }
  return byRequest;
}

/**
 * `ofAll` says that the rows' shares are of all the selected weight, and not just of their sum.
 * @param {Page} page
 * @param {string} key
 * @param {Request[]} requests The selected ones, like `spans`.
 * @param {Span[]} spans
 */
export function groupsByLabel(page, key, requests, spans) {
  const { model, state } = page;
  const { labels, background } = model.samples;
  const values = model.labelSets.map((set) => set.get(key));
  // In a test suite each run has a span named after its label. A thread that a test starts may then only wait.
  const runs = spans.filter((span) => values[span.labels] && span.name === `${key}: ${values[span.labels]}`);
  const runners = new Set(runs.map(({ thread }) => thread));
  const nameOf = (/** @type {number} */ sample, /** @type {number} */ thread) => {
    const waits = runs.length > 0 && !runners.has(thread) && model.samples.state[sample] === IDLE;
    return waits || background[sample] ? "" : values[labels[sample]];
  };
  const groups = sumGroups(page, nameOf, appLineOf(model));
  for (const span of runs) groupNamed(groups, String(values[span.labels])).lengths.push(span.length);
  const byRequest = addRequests(model, key, runs.length > 0 ? [] : requests, groups);
  const unbroken = model.mode === "wall" && model.timed && !model.partial && state.states.length === 0;
  const requested = requests.length > 0 && (key === "route" || key === "job");
  if (runs.length + byRequest.size === 0 && unbroken && !requested) addStretches(page, values, groups);
  for (const span of spans) {
    const group = byRequest.size > 0 ? byRequest.get(span.request) : groups.get(values[span.labels] ?? "");
    if (group && /^(sql|query|select|db)([.:]|( [^:]*)?$)/i.test(span.name)) group.queries++;
  }
  for (const { lengths } of groups.values()) lengths.sort((a, b) => a - b);
  // Most of a server's time is that of threads that wait for work, and much of a suite's is loading.
  return { rows: ranked(groups), ofAll: runs.length + byRequest.size === 0 };
}

/**
 * By the nearest-rank method.
 * @param {Group} group
 * @param {number} percent
 */
export const percentile = ({ lengths }, percent) => lengths[Math.ceil((lengths.length * percent) / 100) - 1] ?? 0;

/**
 * @param {Model} model
 * @param {Group} group
 * @returns {Place}
 */
export function hottestLine({ stacks }, { lines }) {
  /** @type {Map<string, Place & {weight: number}>} */
  const places = new Map();
  let best = { method: -1, line: 0, weight: 0 };
  for (const [stack, weight] of lines) {
    const [method, line] = [stacks.method[stack], stacks.line[stack]];
    const place = entryOf(places, `${method}:${line}`, () => ({ method, line, weight: 0 }));
    if ((place.weight += weight) > best.weight || place === best) best = place;
  }
  return best;
}
