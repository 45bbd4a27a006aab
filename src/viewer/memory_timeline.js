// Each process's memory over time: its lane, and its figures in the selected range. A counter of -1 is not known.
import { bytesWord, countWord, timeWord } from "./number_format.js";
import { testsOf } from "./selection.js";

/** @import { Reading } from "./model.js" */
/** @import { Lane } from "./thread_tracks.js" */
/** @import { Page } from "./viewer_main.js" */

const MEMORY_HEIGHT = 40;
const [READ_AT, RSS, HEAP, SLOTS, MINOR_GCS, MAJOR_GCS] = [0, 1, 2, 3, 4, 5];

/**
 * The processes of the selected threads, the largest first.
 * @param {Page} page
 */
export function processTotals({ model, state }) {
  const { threads } = testsOf(model, state);
  const pids = new Set(model.threads.filter((_, thread) => threads[thread]).map(({ pid }) => pid));
  const rows = model.memory.flatMap(({ pid, readings }) => {
    const inside = readings.filter(([time]) => time >= state.from && time <= state.to);
    const known = (/** @type {number} */ counter) => inside.map((it) => it[counter]).filter((value) => value >= 0);
    const rise = (/** @type {number[]} */ counts) => (counts.at(-1) ?? 0) - (counts[0] ?? 0);
    const [minorGcs, majorGcs] = [rise(known(MINOR_GCS)), rise(known(MAJOR_GCS))];
    const rss = known(RSS);
    const row = { pid, rss, peak: Math.max(0, ...rss), slots: known(SLOTS).at(-1) ?? 0, minorGcs, majorGcs };
    return pids.has(pid) && inside.length > 0 ? [row] : [];
  });
  return rows.sort((a, b) => b.peak - a.peak);
}

/**
 * RSS, and in front of it the pages of Ruby's heap.
 * @param {Reading[]} readings
 * @returns {Lane}
 */
export function memoryLane(readings) {
  const most = Math.max(1, ...readings.map((reading) => Math.max(reading[RSS], reading[HEAP])));
  return {
    height: MEMORY_HEIGHT,
    draw({ context, colour, from, scale }) {
      for (const counter of [RSS, HEAP]) {
        const known = readings.filter((reading) => reading[counter] >= 0);
        if (known.length === 0) continue;
        context.fillStyle = colour(counter === RSS ? "rss" : "heap");
        context.beginPath();
        context.moveTo((known[0][READ_AT] - from) * scale, MEMORY_HEIGHT);
        for (const it of known) context.lineTo((it[READ_AT] - from) * scale, MEMORY_HEIGHT * (1 - it[counter] / most));
        context.lineTo((known[known.length - 1][READ_AT] - from) * scale, MEMORY_HEIGHT);
        context.fill();
      }
      context.fillStyle = colour("ink");
      context.fillText(`up to ${bytesWord(most)}`, 4, 8);
    },
    at(time) {
      const near = readings.reduce((a, b) => (Math.abs(b[READ_AT] - time) < Math.abs(a[READ_AT] - time) ? b : a));
      const lines = [
        `At ${timeWord(near[READ_AT])}`,
        near[RSS] >= 0 && `RSS ${bytesWord(near[RSS])}`,
        near[HEAP] >= 0 && `Ruby's heap ${bytesWord(near[HEAP])}, ${countWord(near[SLOTS])} slots`,
      ];
      return { text: lines.filter(Boolean).join("\n") };
    },
  };
}
