// Who held the GVL while the selected threads waited. The page has src/analysis/gvl_blame.c's rows for whole threads;
// a narrower selection is worked out from the samples, as it is there.
import { RUBY_METHOD } from "./model.js";
import { COLLECTING, RUNNING, WAITING } from "./number_format.js";
import { byThreadAlone, eachSample, testsOf } from "./selection.js";
import { entryOf, innermost } from "./stack_sums.js";

/** @import { Model } from "./model.js" */
/** @import { Selection } from "./selection.js" */

/** @typedef {(holder: number, method: number, time: number) => void} Charge */

/** @param {number} state */
export const holdsGvl = (state) => state === RUNNING || state === COLLECTING;

/**
 * Threads with the same key share a GVL.
 * @param {Model["threads"][number]} thread
 */
export const gvlKey = ({ process, ractor }) => `${process}:${ractor}`;

/**
 * Makes a function from a time, which must not fall between calls, to the sum of the waits until then.
 * @param {number[]} starts
 * @param {number[]} ends
 */
function waitedUntil(starts, ends) {
  const [rises, falls] = [Float64Array.from(starts).sort(), Float64Array.from(ends).sort()];
  let [risen, fallen, now, sum] = [0, 0, 0, 0];
  return (/** @type {number} */ time) => {
    sum += (risen - fallen) * (time - now);
    for (; rises[risen] < time; risen++) sum += time - rises[risen];
    for (; falls[fallen] < time; fallen++) sum -= time - falls[fallen];
    now = time;
    return sum;
  };
}

/**
 * @param {Model} model
 * @param {Selection} selection
 * @param {Charge} charge
 */
function chargeSamples(model, selection, charge) {
  const { start, length, state, stack } = model.samples;
  /** @type {Map<string, {starts: number[], ends: number[], holds: number[]}>} */
  const locks = new Map();
  const lockOf = model.threads.map((it) => entryOf(locks, gvlKey(it), () => ({ starts: [], ends: [], holds: [] })));
  eachSample(model, selection, (sample, inside, thread) => {
    if (state[sample] !== WAITING) return;
    lockOf[thread].starts.push(Math.max(start[sample], selection.from));
    lockOf[thread].ends.push(Math.max(start[sample], selection.from) + inside);
  });
  const threadOf = new Int32Array(start.length);
  model.threads.forEach(({ first, end }, thread) => {
    threadOf.fill(thread, first, end);
    const { starts, holds } = lockOf[thread];
    for (let i = first; starts.length > 0 && i < end; i++) if (holdsGvl(state[i])) holds.push(i);
  });
  const ruby = innermost(model.stacks, model.methods.map(({ level }) => level >= RUBY_METHOD));
  for (const { starts, ends, holds } of locks.values()) {
    const until = waitedUntil(starts, ends);
    let end = -Infinity;
    // Where sampling makes two holds overlap, the earlier one wins.
    for (const hold of holds.sort((a, b) => start[a] - start[b])) {
      if (start[hold] + length[hold] <= end) continue;
      const before = until(Math.max(start[hold], end));
      end = start[hold] + length[hold];
      charge(threadOf[hold], model.stacks.method[ruby[stack[hold]] || stack[hold]], until(end) - before);
    }
  }
}

/**
 * A holder of -1 is one that the export's filters removed, and a method of -1 stands for its lesser ones.
 * @param {Model} model
 * @param {Selection} selection
 */
export function gvlHolders(model, selection) {
  /** @type {Map<number, {holder: number, method: number, time: number}>} */
  const rows = new Map();
  /** @type {Charge} */
  const charge = (holder, method, time) => {
    const key = holder * (model.methods.length + 1) + method;
    if (time > 0) entryOf(rows, key, () => ({ holder, method, time: 0 })).time += time;
  };
  if (byThreadAlone(selection)) {
    const { threads } = testsOf(model, selection);
    for (const [waiter, holder, method, time] of model.gvl) if (threads[waiter]) charge(holder, method, time);
  } else if (model.timed) {
    chargeSamples(model, selection, charge);
  }
  return [...rows.values()].sort((a, b) => b.time - a.time);
}
