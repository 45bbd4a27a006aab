// What is drawn in the timeline's lanes: a thread's states or objects, its requests and spans, and who held the GVL.
import { drawName } from "./dom.js";
import { gvlKey, holdsGvl } from "./gvl_holders.js";
import { COLLECTING, IDLE, NATIVE, RUNNING, STATE_WORDS, WAITING, timeWord } from "./number_format.js";
import { samplesUntil } from "./selection.js";

/** @import { Model } from "./model.js" */
/** @import { State } from "./viewer_main.js" */

/**
 * @typedef {object} Sheet What a lane draws on.
 * @property {CanvasRenderingContext2D} context
 * @property {(name: string) => string} colour
 * @property {number} width
 * @property {number} from The time at its left edge.
 * @property {number} scale Pixels to a nanosecond.
 */

/**
 * @typedef {object} Lane
 * @property {number} height
 * @property {(sheet: Sheet) => void} draw
 * @property {(time: number, y: number) => {text: string, click?: Partial<State>}} at
 */

export const LANE_HEIGHT = 20;
const SPAN_HEIGHT = 15;
const SPAN_ROWS = 5;

/**
 * Calls `add` with each column of pixels that a thread's samples cover, and the fraction that they cover.
 * @param {Model} model
 * @param {number} thread
 * @param {Sheet} sheet
 * @param {boolean} holdsOnly
 * @param {(x: number, state: number, part: number) => void} add
 */
function eachColumn(model, thread, { from, scale, width }, holdsOnly, add) {
  const { start, length, state } = model.samples;
  for (let i = model.threads[thread].first, end = model.threads[thread].end; i < end; i++) {
    if (holdsOnly && !holdsGvl(state[i])) continue;
    const left = (start[i] - from) * scale;
    const right = Math.min(left + (length[i] * scale || 1), width);
    for (let x = Math.max(Math.floor(left), 0); x < right; x++) {
      add(x, state[i], Math.min(x + 1, right) - Math.max(x, left));
    }
  }
}

/**
 * The sample of a thread that covers a time, or -1.
 * @param {Model} model
 * @param {number} thread
 * @param {number} time
 */
function sampleAt(model, thread, time) {
  const last = samplesUntil(model, thread, time) - 1;
  const { start, length } = model.samples;
  return last >= model.threads[thread].first && time < start[last] + length[last] ? last : -1;
}

/**
 * @param {Model} model
 * @param {number} sample
 */
const leafName = (model, sample) => model.methods[model.stacks.method[model.samples.stack[sample]]].name;

/**
 * @param {Model} model
 * @param {number[]} rivals The threads that share a GVL.
 * @param {number} time
 */
function holderWords(model, rivals, time) {
  for (const thread of rivals) {
    const sample = sampleAt(model, thread, time);
    if (sample < 0 || !holdsGvl(model.samples.state[sample])) continue;
    return `${model.threads[thread].name} held the GVL, in ${leafName(model, sample)}`;
  }
  return "";
}

/**
 * @param {Model} model
 * @param {number} thread
 */
export function rivalsOf({ threads }, thread) {
  return [...threads.keys()].filter((id) => gvlKey(threads[id]) === gvlKey(threads[thread]));
}

/**
 * A column shows each state in proportion, so that short stretches are not lost.
 * @param {Model} model
 * @param {number} thread
 * @returns {Lane}
 */
export function stateLane(model, thread) {
  return {
    height: LANE_HEIGHT,
    draw(sheet) {
      const parts = STATE_WORDS.map(() => new Float32Array(sheet.width + 1));
      eachColumn(model, thread, sheet, false, (x, state, part) => (parts[state][x] += part));
      const filled = new Float32Array(sheet.width + 1);
      for (const state of [RUNNING, COLLECTING, NATIVE, WAITING, IDLE]) {
        sheet.context.fillStyle = sheet.colour(`state-${state}`);
        for (let x = 0; x < sheet.width; x++) {
          const height = Math.min(parts[state][x] * LANE_HEIGHT, LANE_HEIGHT - filled[x]);
          if (height > 0) sheet.context.fillRect(x, LANE_HEIGHT - (filled[x] += height), 1, height);
        }
      }
    },
    at(time) {
      const sample = sampleAt(model, thread, time);
      if (sample < 0) return { text: "" };
      const state = model.samples.state[sample];
      const holder = state === WAITING ? holderWords(model, rivalsOf(model, thread), time) : "";
      const doing = model.hasStates ? STATE_WORDS[state] : "Sampled";
      return { text: `${doing} at ${timeWord(time)}\nin ${leafName(model, sample)}\n${holder}` };
    },
  };
}

/**
 * @param {Model} model
 * @param {() => number} subject The thread whose GVL it is about.
 * @returns {Lane}
 */
export function gvlLane(model, subject) {
  return {
    height: LANE_HEIGHT,
    draw(sheet) {
      const holders = new Int32Array(sheet.width + 1).fill(-1);
      const most = new Float32Array(sheet.width + 1);
      for (const thread of rivalsOf(model, subject())) {
        const parts = new Float32Array(sheet.width + 1);
        eachColumn(model, thread, sheet, true, (x, _, part) => {
          if ((parts[x] += part) <= most[x]) return;
          most[x] = parts[x];
          holders[x] = thread;
        });
      }
      for (let left = 0, x = 1; x <= sheet.width; x++) {
        if (x < sheet.width && holders[x] === holders[left]) continue;
        if (holders[left] >= 0) {
          sheet.context.fillStyle = sheet.colour(holders[left] === subject() ? "mine" : `theirs-${holders[left] % 2}`);
          sheet.context.fillRect(left, 0, x - left, LANE_HEIGHT);
          drawName(sheet.context, model.threads[holders[left]].name, left, LANE_HEIGHT / 2, x - left);
        }
        left = x;
      }
    },
    at: (time) => ({ text: holderWords(model, rivalsOf(model, subject()), time) }),
  };
}

/**
 * A column's height is the weight that was allocated then. Its square root is drawn, or one large object would hide all
 * the rest.
 * @param {Model} model
 * @param {number} thread
 * @param {() => Float64Array} weights By sample.
 * @returns {Lane}
 */
export function objectLane({ samples, threads }, thread, weights) {
  return {
    height: LANE_HEIGHT,
    draw({ context, colour, from, scale, width }) {
      const sums = new Float64Array(width);
      const own = weights();
      for (let i = threads[thread].first; i < threads[thread].end; i++) {
        sums[Math.floor((samples.start[i] - from) * scale)] += own[i];
      }
      const most = sums.reduce((a, b) => Math.max(a, b), 0);
      context.fillStyle = colour("panel");
      context.fillRect(0, 0, width, LANE_HEIGHT);
      context.fillStyle = colour("state-0");
      sums.forEach((sum, x) => {
        const height = Math.max(LANE_HEIGHT * Math.sqrt(sum / most), 2);
        if (sum > 0) context.fillRect(Math.min(x, width - 2), LANE_HEIGHT - height, 2, height);
      });
    },
    at: (time) => ({ text: `Allocated at ${timeWord(time)}; drag to select a range` }),
  };
}

/**
 * @template {{start: number, length: number, name: string}} Item
 * @param {Item[]} items Spans or requests, in order of their start.
 * @param {string} fill
 * @param {(item: Item) => ReturnType<Lane["at"]>} about
 * @returns {Lane}
 */
export function boxLane(items, fill, about) {
  /** @type {number[]} */
  const ends = [];
  const rows = items.map(({ start, length }) => {
    const free = ends.findIndex((end) => end <= start);
    const row = Math.min(free < 0 ? ends.length : free, SPAN_ROWS - 1);
    ends[row] = Math.max(ends[row] ?? 0, start + length);
    return row;
  });
  return {
    height: ends.length * SPAN_HEIGHT,
    draw({ context, colour, from, scale, width }) {
      const drawn = ends.map(() => -1);
      items.forEach(({ start, length, name }, index) => {
        const row = rows[index];
        const left = Math.max((start - from) * scale, 0);
        const room = Math.min((start + length - from) * scale, width) - left;
        if (room < 0 || left + room < drawn[row]) return;
        drawn[row] = left + Math.max(room, 1);
        context.fillStyle = colour(fill);
        context.fillRect(left, row * SPAN_HEIGHT, Math.max(room - 1, 1), SPAN_HEIGHT - 1);
        drawName(context, name, left, (row + 0.5) * SPAN_HEIGHT, room);
      });
    },
    at(time, y) {
      const row = Math.floor(y / SPAN_HEIGHT);
      const item = items.filter((it, i) => rows[i] === row && time >= it.start && time < it.start + it.length).pop();
      return item ? about(item) : { text: "" };
    },
  };
}
