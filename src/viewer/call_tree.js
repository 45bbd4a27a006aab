// The tree behind a flame graph. A node's children are worked out only when they are about to be drawn.

/** @import { Model } from "./model.js" */
/** @import { Sums } from "./selection.js" */

/** @typedef {"down" | "up" | "callers" | "callees"} View */

/**
 * @typedef {object} TreeNode
 * @property {number} method -1 for a root that is no method.
 * @property {number} weight
 * @property {number} start The weight to its left.
 * @property {number} depth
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
  return { method, weight: 0, start: 0, depth, parent, children: null, stacks: [], weights: [] };
}

/**
 * @param {TreeNode} node
 * @param {number} stack
 * @param {number} weight
 */
function addStack(node, stack, weight) {
  node.stacks.push(stack);
  node.weights.push(weight);
  node.weight += weight;
}

export class Tree {
  /**
   * @param {Model} model
   * @param {Sums} sums
   * @param {View} view
   * @param {number} method For callers and callees.
   */
  constructor(model, sums, view, method) {
    this.stacks = model.stacks;
    this.sums = sums;
    this.upwards = view === "up" || view === "callers";
    this.root = newNode(view === "down" || view === "up" ? -1 : method, null);
    if (view === "down") addStack(this.root, 0, sums.whole);
    for (let id = 1; view !== "down" && id < model.stacks.count; id++) {
      const isCall = model.stacks.method[id] === method && model.outer[id];
      const weight = view === "up" ? sums.self[id] : isCall ? sums.total[id] : 0;
      if (weight > 0) addStack(this.root, id, weight);
    }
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
      let to = found.get(method[stack]);
      if (!to) found.set(method[stack], (to = newNode(method[stack], node)));
      addStack(to, stack, weight);
    };
    node.stacks.forEach((stack, index) => {
      if (this.upwards) add(node.method < 0 ? stack : parent[stack], node.weights[index]);
      else for (let id = child[stack]; id; id = sibling[id]) add(id, this.sums.total[id]);
    });
    node.children = [...found.values()].sort((a, b) => b.weight - a.weight || a.method - b.method);
    node.children.reduce((start, child) => (child.start = start) + child.weight, node.start);
    node.stacks = node.weights = [];
    return node.children;
  }

  /**
   * The node of this tree with the same path as `other`, a node of another tree; or else its nearest caller.
   * @param {TreeNode} other
   */
  counterpart(other) {
    const path = [];
    for (let at = other; at.parent; at = at.parent) path.push(at.method);
    let node = this.root;
    for (const method of path.reverse()) {
      const next = this.childrenOf(node).find((child) => child.method === method);
      if (!next) break;
      node = next;
    }
    return node;
  }
}
