// A comparison, as src/export/html_diff.c put it into the page: the verdict, the changes, and both flame graphs.
import { Address } from "./address.js";
import { Tree } from "./call_tree.js";
import { $, faint, inputAt, link, make, otherTheme, setTheme, startPage } from "./dom.js";
import { Flame, moveTo } from "./flame_canvas.js";
import { foldGems, runsInFramework } from "./gem_folding.js";
import { loadTables } from "./model.js";

/** @import { TableData, Tables } from "./model.js" */
/** @import { Unit } from "./number_format.js" */

/**
 * @typedef {object} DiffRow
 * @property {string} name
 * @property {string} before
 * @property {string} after
 * @property {string} change
 * @property {?string} [note]
 * @property {[relation: string, method: string, file: string, line: number][]} [places]
 */

/**
 * @typedef {object} DiffData
 * @property {string} details
 * @property {Unit} unit
 * @property {{name: string, count: number, cost: number}[]} sides `count` is of its samples.
 * @property {(DiffRow & {rose: boolean, methods: number[]})[]} changes
 * @property {DiffRow[]} counts
 * @property {string} groupsTitle
 * @property {DiffRow[]} groups
 */

/**
 * @param {string} id
 * @param {string} title
 * @param {DiffRow[]} rows
 * @param {(index: number) => void} [open]
 */
function addDiffTable(id, title, rows, open) {
  const body = make("tbody");
  rows.forEach(({ name, before, after, change, note, places = [] }, index) => {
    const words = places.map(([relation, method, file, line]) => {
      const where = line ? `${file}:${line}` : file;
      return relation ? `${relation} ${method}${where && ` (${where})`}` : where;
    });
    const about = [open ? link(name, () => open(index)) : name, faint(note ? ` (${note})` : "")];
    const figures = [before, after, change].map((text) => make("td", { className: "number" }, text));
    body.append(make("tr", {}, ...figures, make("td", {}, ...about, make("p", {}, faint(words.join(", "))))));
  });
  const titles = ["Before", "After", "Change"].map((text) => make("th", { className: "number" }, text));
  const table = make("table", {}, make("thead", {}, make("tr", {}, ...titles, make("th"))), body);
  if (rows.length > 0) $("#tables").append(make("div", { id, className: "block" }, make("h2", {}, title), table));
}

/**
 * Each side's self weight by stack, scaled to the cost of one run or request.
 * @param {Tables} tables
 * @param {DiffData["sides"]} sides
 */
function sideWeights({ stacks, samples }, sides) {
  let next = 0;
  return sides.map(({ count, cost }) => {
    const self = new Float64Array(stacks.count);
    const weights = samples.weight.subarray(next, next + count);
    const sum = weights.reduce((a, b) => a + b, 0);
    for (const weight of weights) self[samples.stack[next++]] += weight;
    return self.map((weight) => (weight * cost) / (sum || 1));
  });
}

class Comparison {
  /**
   * @param {DiffData} data
   * @param {Tables} tables
   */
  constructor(data, tables) {
    this.data = data;
    this.tables = tables;
    const weights = sideWeights(tables, data.sides);
    this.colours = tables.methods.map(() => "unknown");
    for (const { rose, methods } of data.changes) for (const id of methods) this.colours[id] = rose ? "rose" : "fell";
    const foldings = [{ stacks: tables.stacks }, foldGems(tables, (id) => this.colours[id] !== "unknown")];
    /** Unfolded and folded, each for both sides. */
    this.trees = foldings.map((folding) => weights.map((self) => new Tree(folding, self, "down", -1)));
    const none = /** @type {number[]} */ ([]);
    const fold = runsInFramework(tables, weights[1]);
    this.first = this.state = { fold, zoom: none, box: none, change: -1, theme: "" };
    this.address = new Address(this.first);
    this.flames = ["before", "after"].map((id, side) => {
      $(`#${id} h2`).append(faint(`  ${data.sides[side].name}`));
      const flame = new Flame(tables, $(`#${id}`), ({ zoom, box }) => this.go({ box, ...(zoom && { zoom }) }, !zoom));
      flame.canvas.onkeydown = (event) => void (flame.press(event.key) && event.preventDefault());
      return flame;
    });
    this.addText();
    $("#fold").onclick = () => this.go({ fold: !this.state.fold, zoom: [], box: [] });
    $("#theme").onclick = () => this.go({ theme: otherTheme() }, true);
    $("#reset").onclick = () => this.go({ ...this.first, theme: this.state.theme });
    addEventListener("popstate", () => this.show(this.address.read()));
    this.show(this.address.read());
  }

  addText() {
    const { details, changes, counts, groups, groupsTitle } = this.data;
    $("#title").textContent = this.tables.title;
    $("#subtitle").textContent = details;
    addDiffTable("groups", groupsTitle, groups);
    addDiffTable("changes", "Changes: click one to find it below", changes, (index) => this.reveal(index));
    if (changes.length === 0) $("#tables").append(make("p", { className: "block" }, "No method changed beyond noise."));
    addDiffTable("counts", "Counts", counts);
  }

  /** @param {number} change */
  reveal(change) {
    const { rose, methods } = this.data.changes[change];
    const tree = this.trees[Number(this.state.fold)][Number(rose)];
    this.go({ change, ...moveTo(tree.find(methods), tree.root) });
    $("#graphs").scrollIntoView({ block: "nearest" });
  }

  /** @param {Partial<Comparison["first"]>} changes */
  go(changes, replace = false) {
    this.show({ ...this.state, ...changes });
    this.address.write(this.state, replace);
  }

  /** @param {Comparison["first"]} state */
  show(state) {
    const { fold, zoom, box, change, theme } = (this.state = state);
    setTheme(theme);
    $("#fold").textContent = fold ? "Unfold gems" : "Fold gems";
    inputAt("#reset").disabled = this.address.hashOf({ ...state, theme: "" }) === "#";
    const chosen = this.data.changes[change]?.methods;
    const matches = chosen ? this.tables.methods.map((_, id) => chosen.includes(id)) : null;
    const trees = this.trees[Number(fold)];
    const zoomed = trees.map((tree) => tree.nodeAt(zoom)).filter(({ depth }) => depth === zoom.length);
    const span = Math.max(0, ...zoomed.map(({ weight }) => weight)) || undefined;
    const colourOf = (/** @type {number} */ method) => this.colours[method] ?? "unknown";
    const picture = { unit: this.data.unit, zoom, box, matches, colourOf, span };
    trees.forEach((tree, side) => this.flames[side].show({ ...picture, tree }));
  }
}

startPage(async () => {
  const data = /** @type {TableData & DiffData} */ (JSON.parse($("#profile").textContent));
  new Comparison(data, await loadTables(data));
});
