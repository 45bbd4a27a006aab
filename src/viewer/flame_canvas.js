// The flame graph. It is drawn on a canvas as tall as its frame, so its cost does not grow with the profile.
import { drawName, freshContext, make, palette, showTip } from "./dom.js";
import { pathOf } from "./call_tree.js";
import { costWord, placeWord } from "./number_format.js";

/** @import { Tables } from "./model.js" */
/** @import { Tree, TreeNode } from "./call_tree.js" */
/** @import { Unit } from "./number_format.js" */

/**
 * @typedef {object} Picture
 * @property {Tree} tree
 * @property {Unit} unit
 * @property {number[]} zoom A path, like `box`.
 * @property {number[]} box The one that the keys move from.
 * @property {?boolean[]} matches By method. The others are faint.
 * @property {(method: number) => string} colourOf
 * @property {number} [span] The weight of the whole width, where two graphs share a scale and a zoom.
 */

/** @typedef {{zoom?: number[], box: number[], method?: number}} Move */

const BOX_HEIGHT = 18;
const NARROWEST_BOX = 1;
const NARROWEST_FOUND = 1 / 20; // of the width

/**
 * The move that shows a box wide enough to be read.
 * @param {TreeNode} node
 * @param {TreeNode} zoomed
 * @returns {Move}
 */
export function moveTo(node, zoomed) {
  let zoom = node;
  while (zoom !== zoomed && zoom.parent && node.weight >= zoom.parent.weight * NARROWEST_FOUND) zoom = zoom.parent;
  return { zoom: pathOf(zoom), box: pathOf(node) };
}

export class Flame {
  /** @type {TreeNode[][]} The boxes that are wide enough to be seen. */
  rows = [];
  /** @type {?(Picture & {zoomed: TreeNode, cursor: TreeNode})} */
  shown = null;

  /**
   * @param {Tables} tables
   * @param {HTMLElement} frame
   * @param {(move: Move) => void} moved
   */
  constructor(tables, frame, moved) {
    this.tables = tables;
    this.moved = moved;
    this.canvas = make("canvas", { className: "boxes", tabIndex: 0, ariaLabel: "Flame graph; use the arrow keys" });
    this.sheet = make("div", {}, this.canvas);
    this.scroller = make("div", { className: "scroller", tabIndex: -1 }, this.sheet);
    this.detail = make("output", { className: "detail", ariaLive: "polite" });
    frame.append(this.scroller, this.detail);
    this.scroller.onscroll = () => this.draw();
    this.canvas.onclick = (event) => this.move(this.boxAt(event), true);
    this.canvas.onmousemove = (event) => showTip(event, this.describe(this.boxAt(event)).join("\n"));
    this.canvas.onmouseleave = (event) => showTip(event, "");
    new ResizeObserver(() => this.layOut()).observe(this.scroller);
  }

  /** @param {Picture} picture */
  show(picture) {
    const { tree, zoom, box } = picture;
    const before = this.shown?.cursor;
    this.shown = { ...picture, zoomed: tree.nodeAt(zoom), cursor: tree.nodeAt(box) };
    this.layOut();
    if (this.shown.cursor === before) return;
    const { scroller } = this;
    const top = this.shown.cursor.depth * BOX_HEIGHT;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, top + 3 * BOX_HEIGHT - scroller.clientHeight), top);
  }

  /**
   * @param {TreeNode | null | undefined} node
   * @param {boolean} zooms
   */
  move(node, zooms) {
    if (!node) return;
    const box = pathOf(node);
    this.moved({ box, ...(zooms && { zoom: box }), ...(node.method >= 0 && { method: node.method }) });
  }

  /** @param {string} key Returns whether it is one of the graph's. */
  press(key) {
    if (!this.shown) return false;
    const { cursor } = this.shown;
    const row = this.rows[cursor.depth] ?? [];
    /** @type {Record<string, TreeNode | null | undefined>} */
    const moves = {
      ArrowUp: cursor.parent,
      ArrowDown: this.rows[cursor.depth + 1]?.find((child) => child.parent === cursor),
      ArrowLeft: row[row.indexOf(cursor) - 1],
      ArrowRight: row[row.indexOf(cursor) + 1],
      Enter: cursor,
    };
    if (!Object.hasOwn(moves, key)) return false;
    this.move(moves[key], key === "Enter");
    this.canvas.focus({ preventScroll: true });
    return true;
  }

  layOut() {
    if (!this.shown || this.scroller.clientWidth === 0) return;
    const { tree, zoom, zoomed, span } = this.shown;
    const lacksZoom = span !== undefined && zoomed.depth < zoom.length;
    const lightest = ((span ?? zoomed.weight) * NARROWEST_BOX) / this.scroller.clientWidth;
    this.rows = [];
    for (let at = zoomed.parent; at; at = at.parent) this.rows[at.depth] = [at];
    for (let row = [zoomed]; row.length > 0; ) {
      this.rows.push(row);
      row = lacksZoom ? [] : row.flatMap((node) => tree.childrenOf(node).filter((child) => child.weight >= lightest));
    }
    this.sheet.style.height = `${this.rows.length * BOX_HEIGHT}px`;
    this.draw();
  }

  /** @param {TreeNode} node */
  extent(node) {
    const whole = this.scroller.clientWidth;
    if (!this.shown || node.depth < this.shown.zoomed.depth || node.weight === 0) return [0, whole];
    const { zoomed, span } = this.shown;
    return [node.start - zoomed.start, node.weight].map((weight) => (weight * whole) / (span ?? zoomed.weight));
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const row = this.rows[Math.floor((event.offsetY + this.scroller.scrollTop) / BOX_HEIGHT)] ?? [];
    const isUnder = (/** @type {number[]} */ [x, width]) => event.offsetX >= x && event.offsetX < x + width;
    return row.find((node) => isUnder(this.extent(node))) ?? null;
  }

  /** @param {TreeNode} node */
  nameOf(node) {
    return this.tables.methods[node.method]?.name ?? (node.weight > 0 ? "all" : "No samples are selected");
  }

  /** @param {?TreeNode} node */
  describe(node) {
    if (!node || !this.shown) return [];
    const { tree, unit } = this.shown;
    const self = tree.childrenOf(node).reduce((left, child) => left - child.weight, node.weight);
    const own = tree.upwards || self <= 0 ? "" : `, self ${costWord(unit, self, tree.total[0])}`;
    const place = node.method >= 0 ? placeWord(this.tables, node.method) : "";
    const folded = node.hides ? "The gems' frames that it called are folded" : "";
    return [this.nameOf(node), costWord(unit, node.weight, tree.total[0]) + own, place, folded].filter(Boolean);
  }

  draw() {
    if (!this.shown) return;
    const { zoomed, cursor, matches, colourOf } = this.shown;
    const { clientWidth, clientHeight, scrollTop } = this.scroller;
    const context = freshContext(this.canvas, clientWidth, clientHeight);
    const colour = palette();
    const top = Math.floor(scrollTop / BOX_HEIGHT);
    for (const node of this.rows.slice(top, top + Math.ceil(clientHeight / BOX_HEIGHT) + 1).flat()) {
      const [x, width] = this.extent(node);
      const y = node.depth * BOX_HEIGHT - scrollTop;
      const isFaint = matches ? !matches[node.method] : node.depth < zoomed.depth;
      context.fillStyle = colour(isFaint ? "faded" : colourOf(node.method));
      context.fillRect(x, y, width > 2 ? width - 1 : width, BOX_HEIGHT - 1);
      const name = `${node.hides ? "+ " : ""}${this.nameOf(node)}`;
      drawName(context, name, x, y + BOX_HEIGHT / 2, width, isFaint ? colour("faint") : undefined);
    }
    const [x, width] = this.extent(cursor);
    context.strokeStyle = colour("ink");
    context.lineWidth = 2;
    context.strokeRect(x + 1, cursor.depth * BOX_HEIGHT - scrollTop + 1, width - 3, BOX_HEIGHT - 3);
    this.detail.textContent = this.describe(cursor).join("  ·  ");
    this.detail.dataset.value = String(cursor.weight);
  }
}
