// Shortens stacks to the app's frames, the first frame of each stretch of other code, and the leaf.
import { entryOf, innermost, linkStacks } from "./stack_sums.js";

/** @import { Tables } from "./model.js" */
/** @import { Stacks } from "./stack_sums.js" */

/**
 * @typedef {object} Folding
 * @property {Stacks} stacks
 * @property {ArrayLike<number>} [leaves] For each of the profile's stacks, its folded one. Absent if nothing is folded.
 * @property {Set<number>} [hiding] The folded stacks that have frames left out below them.
 */

const LIBRARY_ORIGINS = ["gem", "stdlib", "c"];
const FRAMEWORK_DEPTH = 8;

/**
 * @param {Tables} tables
 * @param {(method: number) => boolean} isKept Says which methods to show besides the app's.
 * @returns {Folding}
 */
export function foldGems({ stacks: { count, parent, method, child }, methods }, isKept) {
  const foldable = methods.map(({ origin }, id) => LIBRARY_ORIGINS.includes(origin) && !isKept(id));
  const [parents, names] = [[0], [0]];
  /** @type {Map<number, number>} */
  const known = new Map();
  const extend = (/** @type {number} */ stack, /** @type {number} */ by) =>
    entryOf(known, stack * methods.length + by, () => (names.push(by), parents.push(stack) - 1));
  const [leaves, bases] = [new Int32Array(count), new Int32Array(count)];
  const hiding = new Set();
  for (let id = 1; id < count; id++) {
    const base = bases[parent[id]];
    const hidden = parent[id] > 0 && foldable[method[id]] && foldable[method[parent[id]]];
    leaves[id] = extend(base, method[id]);
    bases[id] = hidden ? base : leaves[id];
    if (hidden && child[id]) hiding.add(base);
  }
  return { stacks: linkStacks(Int32Array.from(parents), Int32Array.from(names)), leaves, hiding };
}

/**
 * Whether a framework calls the app: most of the app's weight is under many frames of gems.
 * @param {Tables} tables
 * @param {Float64Array} self By stack.
 */
export function runsInFramework({ stacks, methods }, self) {
  const app = innermost(stacks, methods.map(({ origin }) => origin === "app"));
  const depths = new Int32Array(stacks.count);
  let balance = 0;
  for (let id = 1; id < stacks.count; id++) {
    depths[id] = depths[stacks.parent[id]] + Number(methods[stacks.method[id]].origin === "gem");
    if (app[id]) balance += depths[app[id]] >= FRAMEWORK_DEPTH ? self[id] : -self[id];
  }
  return balance > 0;
}
