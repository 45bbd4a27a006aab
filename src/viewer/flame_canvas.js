// The flame graph. It is drawn on a canvas as tall as the window, so its cost does not grow with the profile.
import { $, drawName, freshContext, palette, showTip } from "./dom.js";
import { Tree } from "./call_tree.js";
import { costWord, placeWord } from "./number_format.js";

/** @import { Model } from "./model.js" */
/** @import { Sums } from "./selection.js" */
/** @import { TreeNode, View } from "./call_tree.js" */

const BOX_HEIGHT = 18;
const NARROWEST_BOX = 1;

export class Flame {
  canvas = /** @type {HTMLCanvasElement} */ ($("#boxes"));
  scroller = $("#scroller");
  /** @type {TreeNode[][]} The boxes that are wide enough to be seen. */
  rows = [];
  /** @type {?boolean[]} By method. */
  matches = null;
  /** @type {View} */
  view = "down";

  /**
   * @param {Model} model
   * @param {Sums} sums
   * @param {(method: number) => void} choose
   */
  constructor(model, sums, choose) {
    this.model = model;
    this.choose = choose;
    this.tree = new Tree(model, sums, this.view, -1);
    this.zoomed = this.cursor = this.tree.root;
    this.scroller.onscroll = () => this.draw();
    this.canvas.onclick = (event) => this.zoom(this.boxAt(event));
    this.canvas.onmousemove = (event) => showTip(event, this.describe(this.boxAt(event)).join("\n"));
    this.canvas.onmouseleave = (event) => showTip(event, "");
  }

  /**
   * Keeps the zoom, unless the view has changed.
   * @param {Sums} sums
   * @param {View} view
   * @param {number} method
   */
  show(sums, view, method) {
    const tree = new Tree(this.model, sums, view, method);
    const same = view === this.view && tree.root.method === this.tree.root.method;
    this.zoomed = this.cursor = same ? tree.counterpart(this.zoomed) : tree.root;
    if (!same) this.scroller.scrollTop = 0;
    this.tree = tree;
    this.view = view;
    this.layOut();
  }

  /** @param {?TreeNode} node */
  zoom(node) {
    if (!node) return;
    this.zoomed = node;
    this.point(node);
    this.layOut();
  }

  /** @param {TreeNode} node */
  point(node) {
    this.cursor = node;
    if (node.method >= 0) this.choose(node.method);
  }

  /** @param {string} key Returns whether it is one of the graph's. */
  press(key) {
    const { cursor, scroller } = this;
    const row = this.rows[cursor.depth] ?? [];
    /** @type {Record<string, TreeNode | null | undefined>} */
    const moves = {
      ArrowUp: cursor.parent,
      ArrowDown: this.rows[cursor.depth + 1]?.find((child) => child.parent === cursor),
      ArrowLeft: row[row.indexOf(cursor) - 1],
      ArrowRight: row[row.indexOf(cursor) + 1],
    };
    if (key === "Enter") this.zoom(cursor);
    if (!Object.hasOwn(moves, key)) return key === "Enter";
    this.point(moves[key] ?? cursor);
    const top = this.cursor.depth * BOX_HEIGHT;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, top + BOX_HEIGHT - scroller.clientHeight), top);
    this.draw();
    return true;
  }

  layOut() {
    if ($("#flame").hidden) return;
    const lightest = (this.zoomed.weight * NARROWEST_BOX) / this.scroller.clientWidth;
    this.rows = [];
    for (let at = this.zoomed.parent; at; at = at.parent) this.rows[at.depth] = [at];
    for (let row = [this.zoomed]; row.length > 0; ) {
      this.rows.push(row);
      row = row.flatMap((node) => this.tree.childrenOf(node).filter((child) => child.weight >= lightest));
    }
    $("#height").style.height = `${this.rows.length * BOX_HEIGHT}px`;
    this.draw();
  }

  /** @param {TreeNode} node */
  extent(node) {
    const whole = this.scroller.clientWidth;
    if (node.depth <= this.zoomed.depth) return [0, whole];
    return [node.start - this.zoomed.start, node.weight].map((weight) => (weight * whole) / this.zoomed.weight);
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const row = this.rows[Math.floor((event.offsetY + this.scroller.scrollTop) / BOX_HEIGHT)] ?? [];
    const isUnder = (/** @type {number[]} */ [x, width]) => event.offsetX >= x && event.offsetX < x + width;
    return row.find((node) => isUnder(this.extent(node))) ?? null;
  }

  /** @param {TreeNode} node */
  nameOf(node) {
    return this.model.methods[node.method]?.name ?? (node.weight > 0 ? "all" : "No samples are selected");
  }

  /** @param {?TreeNode} node */
  describe(node) {
    if (!node) return [];
    const { model, tree } = this;
    const self = tree.childrenOf(node).reduce((left, child) => left - child.weight, node.weight);
    const own = tree.upwards || self <= 0 ? "" : `, self ${costWord(model, self, tree.sums.whole)}`;
    const place = node.method >= 0 ? placeWord(model, node.method) : "";
    return [this.nameOf(node), costWord(model, node.weight, tree.sums.whole) + own, place].filter(Boolean);
  }

  draw() {
    const { clientWidth, clientHeight, scrollTop } = this.scroller;
    const context = freshContext(this.canvas, clientWidth, clientHeight);
    const colour = palette();
    const top = Math.floor(scrollTop / BOX_HEIGHT);
    for (const node of this.rows.slice(top, top + Math.ceil(clientHeight / BOX_HEIGHT) + 1).flat()) {
      const [x, width] = this.extent(node);
      const y = node.depth * BOX_HEIGHT - scrollTop;
      const faint = this.matches ? !this.matches[node.method] : node.depth < this.zoomed.depth;
      context.fillStyle = colour(`category-${this.model.methods[node.method]?.category ?? 0}`);
      context.fillRect(x, y, width > 2 ? width - 1 : width, BOX_HEIGHT - 1);
      drawName(context, this.nameOf(node), x, y + BOX_HEIGHT / 2, width);
      context.fillStyle = colour("veil");
      if (faint) context.fillRect(x, y, width, BOX_HEIGHT - 1);
      context.strokeStyle = colour("ink");
      if (node === this.cursor && node.parent) context.strokeRect(x + 0.5, y + 0.5, width - 2, BOX_HEIGHT - 2);
    }
    $("#detail").textContent = this.describe(this.cursor).join("  ·  ");
    $("#detail").dataset.value = String(this.cursor.weight);
  }
}
