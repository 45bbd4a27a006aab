// What is drawn in the timeline's lanes: a thread's states, its spans, and who held the GVL.
import { drawName } from "./dom.js";
import { STATE_NAMES, STATE_WORDS, countWord, timeWord } from "./number_format.js";

/** @import { Model } from "./model.js" */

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
 * @property {(time: number, y: number) => {text: string, range?: number[]}} at
 */

export const LANE_HEIGHT = 20;
const SPAN_HEIGHT = 15;
const SPAN_ROWS = 5;
const [RUNNING, NATIVE, WAITING, IDLE, COLLECTING] = STATE_NAMES.keys();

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
    if (holdsOnly && state[i] !== RUNNING && state[i] !== COLLECTING) continue;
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
function sampleAt({ samples, threads }, thread, time) {
  let { first: low, end: high } = threads[thread];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (samples.start[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low > threads[thread].first && time < samples.start[low - 1] + samples.length[low - 1] ? low - 1 : -1;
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
    if (sample < 0 || ![RUNNING, COLLECTING].includes(model.samples.state[sample])) continue;
    return `${model.threads[thread].name} held the GVL, in ${leafName(model, sample)}`;
  }
  return "";
}

/**
 * @param {Model} model
 * @param {number} thread
 */
export function rivalsOf({ threads }, thread) {
  const { pid, ractor } = threads[thread];
  return [...threads.keys()].filter((id) => threads[id].pid === pid && threads[id].ractor === ractor);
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
      const parts = STATE_NAMES.map(() => new Float32Array(sheet.width + 1));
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
 * @param {Model} model
 * @param {Model["spans"]} own In order of their start.
 * @returns {Lane}
 */
export function spanLane(model, own) {
  /** @type {number[]} */
  const ends = [];
  const spans = own.map(([, start, length, name, labels]) => {
    const free = ends.findIndex((end) => end <= start);
    const row = Math.min(free < 0 ? ends.length : free, SPAN_ROWS - 1);
    ends[row] = Math.max(ends[row] ?? 0, start + length);
    return { start, length, name, labels, row };
  });
  return {
    height: ends.length * SPAN_HEIGHT,
    draw({ context, colour, from, scale, width }) {
      for (const span of spans) {
        const left = Math.max((span.start - from) * scale, 0);
        const room = Math.min((span.start + span.length - from) * scale, width) - left;
        if (room < 0) continue;
        context.fillStyle = colour("span");
        context.fillRect(left, span.row * SPAN_HEIGHT, Math.max(room - 1, 1), SPAN_HEIGHT - 1);
        drawName(context, span.name, left, (span.row + 0.5) * SPAN_HEIGHT, room);
      }
    },
    at(time, y) {
      const row = Math.floor(y / SPAN_HEIGHT);
      const inRow = spans.filter((span) => span.row === row);
      const span = inRow.filter(({ start, length }) => time >= start && time < start + length).pop();
      if (!span) return { text: `${countWord(spans.length)} spans; click one to select its time` };
      const labels = Array.from(model.labelSets[span.labels], ([key, value]) => `${key}: ${value}`);
      const text = [span.name, timeWord(span.length), ...labels].join("\n");
      return { text, range: [span.start, span.start + span.length] };
    },
  };
}
