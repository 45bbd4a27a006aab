// The flame graph's tab: its direction, its folding and its colours.
import { Tree } from "./call_tree.js";
import { callsState } from "./data_table.js";
import { $, $$, make, memo, swatch } from "./dom.js";
import { Flame, moveTo } from "./flame_canvas.js";
import { foldGems } from "./gem_folding.js";
import { methodColours } from "./method_colours.js";

/** @import { Folding } from "./gem_folding.js" */
/** @import { Page, State } from "./viewer_main.js" */

export class FlamePanel {
  /** @type {ReturnType<typeof memo<Folding>>} */
  folding = memo();
  /** @type {ReturnType<typeof memo<Tree>>} */
  tree = memo();

  /**
   * @param {Page} page
   * @param {Float64Array} self By stack, as first selected, so that a gem keeps its colour.
   */
  constructor({ model, now, go }, self) {
    const { colours, legend } = methodColours(model, self);
    this.colours = colours;
    this.flame = new Flame(model, $("#flame"), (move) => go(move, move.zoom ? "push" : "later"));
    $("#legend").append(...legend.map(([colour, name]) => make("span", {}, swatch(colour), name)));
    for (const button of $$("[data-view]")) {
      const view = String(button.dataset.view);
      button.onclick = () => {
        const { method } = now();
        if (!view.startsWith("call")) go({ tab: "flame", view, root: -1, zoom: [], box: [] });
        else if (method >= 0) go(callsState(view, method));
      };
    }
    $("#fold").hidden = !model.methods.some(({ origin }) => origin === "gem" || origin === "stdlib");
    $("#fold").onclick = () => go({ tab: "flame", fold: !now().fold, zoom: [], box: [] });
  }

  /** @param {Page} page */
  treeOf({ model, state: { fold, view, root }, sums, matches }) {
    const folding = this.folding(fold ? [true, matches, root] : [false, null, null], () =>
      fold ? foldGems(model, (method) => method === root || Boolean(matches?.[method])) : { stacks: model.stacks },
    );
    return this.tree([folding, sums, view, root], () => new Tree(folding, sums.self, view, root));
  }

  /**
   * The change of state that puts the cursor on a method.
   * @param {Page} page
   * @param {number} method
   * @returns {Partial<State>}
   */
  reveal(page, method) {
    if (page.state.view.startsWith("call")) return { method, root: method, zoom: [], box: [] };
    const tree = this.treeOf(page);
    return { method, ...moveTo(tree.find([method]), tree.nodeAt(page.state.zoom)) };
  }

  /** @param {Page} page */
  show(page) {
    const { state, sums, matches } = page;
    for (const button of $$("[data-view]")) button.ariaPressed = String(button.dataset.view === state.view);
    $("#fold").textContent = state.fold ? "Unfold gems" : "Fold gems";
    const colourOf = (/** @type {number} */ method) => this.colours[method] ?? "unknown";
    this.flame.show({ tree: this.treeOf(page), unit: sums.unit, zoom: state.zoom, box: state.box, matches, colourOf });
  }
}
