// The tree behind a flame graph. A node's children are worked out only when they are about to be drawn.
import { entryOf, outermost, totalsOf } from "./stack_sums.js";

/** @import { Folding } from "./gem_folding.js" */

/**
 * @typedef {object} TreeNode
 * @property {number} method -1 for a root that is no method.
 * @property {number} weight
 * @property {number} start The weight to its left.
 * @property {number} depth
 * @property {boolean} hides Frames that it called are folded into it.
 * @property {?TreeNode} parent
 * @property {?TreeNode[]} children
 * @property {number[]} stacks Those that it merges, until it has its children; with their `weights`.
 * @property {number[]} weights
 */

/**
 * @param {number} method
 * @param {?TreeNode} parent
 * @returns {TreeNode}
 */
function newNode(method, parent) {
  const depth = parent ? parent.depth + 1 : 0;
  return { method, weight: 0, start: 0, depth, hides: false, parent, children: null, stacks: [], weights: [] };
}

/**
 * The methods from below the root to a node.
 * @param {TreeNode} node
 */
export function pathOf(node) {
  const path = [];
  for (let at = node; at.parent; at = at.parent) path.push(at.method);
  return path.reverse();
}

export class Tree {
  /**
   * @param {Folding} folding
   * @param {Float64Array} self By the profile's stack.
   * @param {string} view "down", "up", "callers" or "callees".
   * @param {number} method For callers and callees.
   */
  constructor({ stacks, leaves, hiding }, self, view, method) {
    this.stacks = stacks;
    this.hiding = hiding;
    this.self = leaves ? new Float64Array(stacks.count) : self;
    for (let id = 1; leaves && id < self.length; id++) this.self[leaves[id]] += self[id];
    this.total = totalsOf(stacks, this.self);
    this.upwards = view === "up" || view === "callers";
    this.root = newNode(view.startsWith("call") ? method : -1, null);
    if (view === "down") this.add(this.root, 0, this.total[0]);
    const calls = view.startsWith("call") ? outermost(stacks, (id) => (stacks.method[id] === method ? 0 : -1)) : null;
    for (let id = 1; view !== "down" && id < stacks.count; id++) {
      const weight = calls ? calls[id] * this.total[id] : this.self[id];
      if (weight > 0) this.add(this.root, id, weight);
    }
  }

  /**
   * @param {TreeNode} node
   * @param {number} stack
   * @param {number} weight
   */
  add(node, stack, weight) {
    node.stacks.push(stack);
    node.weights.push(weight);
    node.weight += weight;
    if (node.method >= 0 && this.hiding?.has(stack)) node.hides = true;
  }

  /**
   * A node's children, the heaviest first.
   * @param {TreeNode} node
   */
  childrenOf(node) {
    if (node.children) return node.children;
    const { parent, method, child, sibling } = this.stacks;
    /** @type {Map<number, TreeNode>} */
    const found = new Map();
    const add = (/** @type {number} */ stack, /** @type {number} */ weight) => {
      if (stack === 0 || weight <= 0) return;
      this.add(entryOf(found, method[stack], () => newNode(method[stack], node)), stack, weight);
    };
    node.stacks.forEach((stack, index) => {
      if (this.upwards) add(node.method < 0 ? stack : parent[stack], node.weights[index]);
      else for (let id = child[stack]; id; id = sibling[id]) add(id, this.total[id]);
    });
    node.children = [...found.values()].sort((a, b) => b.weight - a.weight || a.method - b.method);
    node.children.reduce((start, child) => (child.start = start) + child.weight, node.start);
    node.stacks = node.weights = [];
    return node.children;
  }

  /**
   * The node at the end of a path, or else the last on the way that there is.
   * @param {number[]} path
   */
  nodeAt(path) {
    let node = this.root;
    for (const method of path) {
      const next = this.childrenOf(node).find((child) => child.method === method);
      if (!next) break;
      node = next;
    }
    return node;
  }

  /**
   * A heavy node of one of the methods, in a tree whose root is no method; or else the root.
   * @param {number[]} methods
   */
  find(methods) {
    const { count, parent, method, child, sibling } = this.stacks;
    const { self, total } = this;
    let [found, most] = [0, 0];
    for (let id = 1; id < count; id++) {
      if (total[id] > most && methods.includes(method[id])) [found, most] = [id, total[id]];
    }
    const path = found ? [method[found]] : [];
    for (let at = parent[found]; !this.upwards && at; at = parent[at]) path.push(method[at]);
    for (let at = found; this.upwards && at && self[at] <= 0; path.push(method[at])) {
      let heaviest = child[at];
      for (let id = heaviest; id; id = sibling[id]) if (total[id] > total[heaviest]) heaviest = id;
      at = heaviest;
    }
    return this.nodeAt(path.reverse());
  }
}
