// Passes over a table of stacks. Stack 0 is the root, and a parent's number is less than its children's.

/** @typedef {ReturnType<typeof linkStacks>} Stacks */

/**
 * @param {Int32Array} parent
 * @param {Int32Array} method
 */
export function linkStacks(parent, method) {
  const count = parent.length;
  const [child, sibling] = [new Int32Array(count), new Int32Array(count)];
  for (let id = 1; id < count; id++) {
    sibling[id] = child[parent[id]];
    child[parent[id]] = id;
  }
  return { count, parent, method, child, sibling };
}

/**
 * @param {Stacks} stacks
 * @param {Float64Array} self
 */
export function totalsOf({ parent }, self) {
  const total = self.slice();
  for (let id = total.length - 1; id > 0; id--) total[parent[id]] += total[id];
  return total;
}

/**
 * For each stack, the innermost of it and its callers whose method is wanted, or 0.
 * @param {Stacks} stacks
 * @param {boolean[]} wanted By method.
 */
export function innermost({ count, parent, method }, wanted) {
  const found = new Int32Array(count);
  for (let id = 1; id < count; id++) found[id] = wanted[method[id]] ? id : found[parent[id]];
  return found;
}

/**
 * Marks each stack that has no caller with the same key, so that recursion counts once.
 * @param {Stacks} stacks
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

/**
 * The value for a key, which is made and added if there is none.
 * @template K, V
 * @param {Map<K, V>} map
 * @param {K} key
 * @param {() => NoInfer<V>} first
 */
export function entryOf(map, key, first) {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = first()));
  return value;
}
