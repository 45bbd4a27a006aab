// The profile, as src/export/html_*.c put it into the page. Times are nanoseconds, and an index of -1 means none.
import { $ } from "./dom.js";
import { STATE_WORDS } from "./number_format.js";
import { linkStacks } from "./stack_sums.js";

/**
 * @typedef {object} TableData What every page has.
 * @property {string} title
 * @property {[name: string, file: number, line: number, level: number, origin: string, gem: string][]} functions
 * @property {{path: string, text?: string, differs?: boolean, failure?: string}[]} files
 * @property {[rest: number, key: string, value: string][]} labels Sets, numbered from 1.
 * @property {string[]} strings
 */

/**
 * @typedef {object} ViewerData
 * @property {string} smallPrint
 * @property {string} ruby
 * @property {string} mode
 * @property {string} weightName
 * @property {boolean} timed Samples have their true times.
 * @property {boolean} hasStates
 * @property {boolean} partial Filters left gaps in the threads' time.
 * @property {boolean} byEntry The app's outermost method stands for a route.
 * @property {boolean} allLanes
 * @property {number} focus
 * @property {number} request What the report is about, as in a selection.
 * @property {string[]} warnings
 * @property {Finding[]} findings
 * @property {Thread[]} threads
 * @property {[thread: number, method: number, weight: number][]} calleeWeights
 * @property {[waiter: number, holder: number, method: number, time: number][]} gvl
 * @property {{pid: number, readings: Reading[]}[]} memory The largest process first.
 * @property {boolean} hasBoot
 * @property {boolean} hasSuite
 * @property {import("./require_tree.js").LoadData[]} loads Numbered from 1.
 * @property {string[]} initializers
 * @property {string[]} unusedGems
 * @property {import("./attributions.js").Attribution[]} attributions
 * @property {import("./peak_totals.js").PeakRow[]} peak
 * @property {?string} walkStoppedBy
 */

/**
 * @typedef {object} Thread
 * @property {string} name
 * @property {number} tid
 * @property {number} pid
 * @property {number} process
 * @property {number} image Like `process`, but an exec begins another.
 * @property {number} peakBytes Of that image's heap; or 0.
 * @property {boolean} fromStart It was recorded from its start.
 * @property {number} ractor
 * @property {number} interval
 * @property {boolean} idle
 * @property {boolean} own It is rblens's.
 * @property {boolean} subject The report is about it.
 * @property {number} count Of its samples.
 * @property {number[]} states
 */

/**
 * @typedef {object} Finding
 * @property {string} kind
 * @property {string} title
 * @property {string} statement
 * @property {string} path
 * @property {string} step
 * @property {string} source
 * @property {number} thread
 * @property {number} holder
 * @property {string} group
 * @property {Place} place
 * @property {Place} entry
 */

/** @typedef {[time: number, rss: number, heap: number, slots: number, minorGcs: number, majorGcs: number]} Reading */
/** @typedef {{method: number, line: number}} Place */
/** @typedef {Awaited<ReturnType<typeof loadTables>>} Tables */
/** @typedef {Awaited<ReturnType<typeof loadModel>>} Model */
/** @typedef {Model["spans"][number]} Span */
/** @typedef {Model["requests"][number]} Request */

/** A method's `level`: one of Ruby or C, one of Ruby, and one that is charged with the C that it calls. */
export const [ANY_METHOD, RUBY_METHOD, SPENDING_METHOD] = [1, 2, 3];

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

/** @param {Varints} numbers */
function readStacks(numbers) {
  const count = numbers.next() + 1;
  const [parent, method, line] = Array.from({ length: 3 }, () => new Int32Array(count));
  for (let id = 1; id < count; id++) {
    parent[id] = id - numbers.next();
    method[id] = numbers.next();
    line[id] = numbers.next();
  }
  return { ...linkStacks(parent, method), line };
}

/**
 * Requests are in order of their start. Others refer to one by its `number`, from 1.
 * @param {Varints} numbers
 * @param {string[]} strings
 */
function readRequests(numbers, strings) {
  return Array.from({ length: numbers.next() }, (_, index) => ({
    number: index + 1,
    thread: numbers.next(),
    start: numbers.signed(),
    length: numbers.next(),
    key: numbers.next() ? "job" : "route",
    whole: numbers.next() === 1,
    id: strings[numbers.next()],
    name: strings[numbers.next()],
    status: strings[numbers.next()],
    labels: numbers.next(),
    outer: numbers.next(),
    /** 0 if its objects were not counted, and 2 if other threads' are among them. */
    counted: numbers.next(),
    objects: numbers.next(),
  }));
}

/**
 * Samples are in order of thread, and then of time. `background` marks a wait that is not its request's.
 * @param {Varints} numbers
 * @param {boolean} hasRequests
 * @param {boolean} attributed
 */
function readSamples(numbers, hasRequests, attributed) {
  const count = numbers.next();
  const objects = numbers.next() === 1;
  const [start, length, weight] = Array.from({ length: 3 }, () => new Float64Array(count));
  const [stack, labels, request] = Array.from({ length: 3 }, () => new Int32Array(count));
  const [state, background] = [new Uint8Array(count), new Uint8Array(count)];
  const bytes = new Float64Array(objects ? count : 0);
  const [className, holder] = [new Int32Array(bytes.length), new Int32Array(bytes.length)];
  const attribution = new Int32Array(attributed ? count : 0);
  let [first, last, end] = [Infinity, 0, 0];
  for (let i = 0; i < count; i++) {
    start[i] = end + numbers.signed();
    length[i] = numbers.next();
    weight[i] = length[i] - numbers.signed();
    stack[i] = numbers.next();
    const both = numbers.next();
    state[i] = both % STATE_WORDS.length;
    labels[i] = both / STATE_WORDS.length;
    if (hasRequests) {
      const marked = numbers.next();
      request[i] = marked / 2;
      background[i] = marked % 2;
    }
    if (objects) {
      bytes[i] = numbers.next();
      className[i] = numbers.next();
      holder[i] = numbers.next();
    }
    if (attributed) attribution[i] = numbers.next();
    end = start[i] + length[i];
    first = Math.min(first, start[i]);
    last = Math.max(last, end);
  }
  first = Math.min(first, last);
  const memory = { objects, bytes, className, holder };
  return { ...memory, start, length, weight, stack, labels, request, state, background, attribution, first, last };
}

/**
 * Spans are in order of thread, and then of time. `method` and `line` are the call site.
 * @param {Varints} numbers
 * @param {string[]} strings
 * @param {boolean} attributed
 */
function readSpans(numbers, strings, attributed) {
  let start = 0;
  return Array.from({ length: numbers.next() }, () => ({
    start: (start += numbers.signed()),
    thread: numbers.next(),
    length: numbers.next(),
    name: strings[numbers.next()],
    labels: numbers.next(),
    request: numbers.next(),
    method: numbers.next() - 1,
    line: numbers.next(),
    attribution: attributed ? numbers.next() : 0,
  }));
}

/** @param {TableData} data */
export async function loadTables({ title, functions, files, labels, strings }) {
  const numbers = new Varints(await unpack($("#samples").textContent));
  const methods = functions.map(([name, file, line, level, origin, gem]) => ({ name, file, line, level, origin, gem }));
  /** @type {Map<string, string>[]} */
  const labelSets = [new Map()];
  for (const [rest, key, value] of labels) labelSets.push(new Map(labelSets[rest]).set(key, value));
  const stacks = readStacks(numbers);
  const requests = readRequests(numbers, strings);
  const attributed = numbers.next() === 1;
  const samples = readSamples(numbers, requests.length > 0, attributed);
  const spans = readSpans(numbers, strings, attributed);
  return { title, files, strings, methods, labelSets, stacks, requests, samples, spans };
}

export async function loadModel() {
  const data = /** @type {TableData & ViewerData} */ (JSON.parse($("#profile").textContent));
  let count = 0;
  const threads = data.threads.map((thread) => ({ ...thread, first: count, end: (count += thread.count) }));
  return { ...data, ...(await loadTables(data)), threads };
}
