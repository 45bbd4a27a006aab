// The profile, as src/export/html_export.c and html_samples.c put it into the page. Times are nanoseconds.
import { $ } from "./dom.js";
import { STATE_NAMES } from "./number_format.js";

/**
 * @typedef {object} Data
 * @property {string} title
 * @property {string} smallPrint
 * @property {string} ruby
 * @property {string} weightName
 * @property {boolean} objects Weights are objects, not times.
 * @property {boolean} timed Samples have their true times.
 * @property {boolean} hasStates
 * @property {boolean} unfolded
 * @property {number} focus
 * @property {string[]} warnings
 * @property {string[]} categories
 * @property {Finding[]} findings
 * @property {{name: string, tid: number, pid: number, ractor: number, idle: boolean, count: number}[]} threads
 * @property {[name: string, file: number, line: number, category: number, origin: string, gem: string][]} functions
 * @property {[thread: number, method: number, weight: number][]} calleeWeights
 * @property {{path: string, text?: string, differs?: boolean, failure?: string}[]} files
 * @property {[rest: number, key: string, value: string][]} labels Sets, numbered from 1.
 * @property {[thread: number, start: number, length: number, name: string, labels: number][]} spans
 * @property {[waiter: number, holder: string, method: string, time: number][]} gvl
 */

/**
 * @typedef {object} Finding
 * @property {string} title
 * @property {string} text Ends with `next_step`, which may be empty.
 * @property {string} next_step
 * @property {?string} function
 * @property {?string} file
 * @property {?string} source
 */

/** @typedef {Awaited<ReturnType<typeof loadModel>>} Model */

/** @param {string} base64 */
async function unpack(base64) {
  const letters = atob(base64);
  const packed = new Uint8Array(letters.length);
  for (let i = 0; i < letters.length; i++) packed[i] = letters.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

class Varints {
  at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  // Bit operators would cut a number to 32 bits.
  next() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  signed() {
    const odd = this.bytes[this.at] & 1;
    const value = this.next();
    return odd ? -(value + 1) / 2 : value / 2;
  }
}

/**
 * Stack 0 is the root, and a parent's number is less than its children's.
 * @param {Varints} numbers
 */
function readStacks(numbers) {
  const count = numbers.next() + 1;
  const [parent, method, line, child, sibling] = Array.from({ length: 5 }, () => new Int32Array(count));
  for (let id = 1; id < count; id++) {
    parent[id] = id - numbers.next();
    method[id] = numbers.next();
    line[id] = numbers.next();
    sibling[id] = child[parent[id]];
    child[parent[id]] = id;
  }
  return { count, parent, method, line, child, sibling };
}

/**
 * Decodes the samples, which are in order of thread, and then of time.
 * @param {Varints} numbers
 * @param {number} count
 */
function readSamples(numbers, count) {
  const [start, length, weight] = Array.from({ length: 3 }, () => new Float64Array(count));
  const [stack, labels] = [new Int32Array(count), new Int32Array(count)];
  const state = new Uint8Array(count);
  let [first, last, end] = [Infinity, 0, 0];
  for (let i = 0; i < count; i++) {
    start[i] = end + numbers.signed();
    length[i] = numbers.next();
    weight[i] = length[i] - numbers.signed();
    stack[i] = numbers.next();
    const both = numbers.next();
    state[i] = both % STATE_NAMES.length;
    labels[i] = both / STATE_NAMES.length;
    end = start[i] + length[i];
    first = Math.min(first, start[i]);
    last = Math.max(last, end);
  }
  return { start, length, weight, stack, labels, state, first: Math.min(first, last), last };
}

/**
 * Marks each stack that has no caller with the same key, so that recursion counts once.
 * @param {ReturnType<typeof readStacks>} stacks
 * @param {(stack: number) => number} keyOf From 0; or below 0 for none.
 */
export function outermost(stacks, keyOf) {
  const marks = new Uint8Array(stacks.count);
  /** @type {number[]} */
  const open = [];
  for (let at = stacks.child[0]; at; ) {
    const key = keyOf(at);
    if (key >= 0) marks[at] = (open[key] = (open[key] ?? 0) + 1) === 1 ? 1 : 0;
    let next = stacks.child[at];
    for (; at && !next; at = stacks.parent[at]) {
      if (keyOf(at) >= 0) open[keyOf(at)]--;
      next = stacks.sibling[at];
    }
    at = next;
  }
  return marks;
}

export async function loadModel() {
  const data = /** @type {Data} */ (JSON.parse($("#profile").textContent));
  const numbers = new Varints(await unpack($("#samples").textContent));
  const stacks = readStacks(numbers);
  let count = 0;
  const threads = data.threads.map((thread) => ({ ...thread, first: count, end: (count += thread.count) }));
  const methods = data.functions.map(([name, file, line, category, origin, gem]) => {
    return { name, file, line, category, origin, gem };
  });
  /** @type {Map<string, string>[]} */
  const labelSets = [new Map()];
  for (const [rest, key, value] of data.labels) labelSets.push(new Map(labelSets[rest]).set(key, value));
  const samples = readSamples(numbers, count);
  return { ...data, threads, methods, labelSets, stacks, samples, outer: outermost(stacks, (id) => stacks.method[id]) };
}
