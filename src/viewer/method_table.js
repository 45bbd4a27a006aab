// The table of methods.
import { $, costCell, link, make } from "./dom.js";
import { costWord, countWord, placeWord } from "./number_format.js";

/** @import { Model } from "./model.js" */
/** @import { Sums } from "./selection.js" */

/** @typedef {(method: number, where: "source" | "callers" | "callees") => void} Opener */

const ROWS_AT_ONCE = 200;
const COLUMNS = ["Self", "Total", "Method", "Place"];

export class Methods {
  column = 0;
  falling = true;

  /**
   * @param {Model} model
   * @param {Opener} open
   */
  constructor(model, open) {
    this.model = model;
    this.open = open;
  }

  /**
   * @param {Sums} sums
   * @param {?boolean[]} matches
   */
  sorted({ methodSelf, methodTotal }, matches) {
    const { model } = this;
    const ids = [...model.methods.keys()].filter((id) => methodTotal[id] > 0 && (!matches || matches[id]));
    const keyOf = (/** @type {number} */ id) =>
      [methodSelf[id], methodTotal[id], model.methods[id].name][this.column] ?? placeWord(model, id);
    const keys = model.methods.map((_, id) => keyOf(id));
    const order = (/** @type {number} */ a, /** @type {number} */ b) =>
      Number(keys[a] > keys[b]) - Number(keys[a] < keys[b]);
    return ids.sort((a, b) => (this.falling ? order(b, a) : order(a, b)) || methodTotal[b] - methodTotal[a]);
  }

  /**
   * @param {Sums} sums
   * @param {number} id
   */
  row({ methodSelf, methodTotal, whole }, id) {
    const { model, open } = this;
    const costs = [methodSelf[id], methodTotal[id]].map((sum) => costCell(costWord(model, sum, whole), sum, whole));
    const name = link(model.methods[id].name, () => open(id, model.methods[id].file < 0 ? "callers" : "source"));
    const more = [link("callers", () => open(id, "callers")), " · ", link("callees", () => open(id, "callees"))];
    const place = make("td", { className: "faint" }, placeWord(model, id));
    return make("tr", {}, ...costs, make("td", {}, name), place, make("td", { className: "number" }, ...more));
  }

  /**
   * @param {Sums} sums
   * @param {?boolean[]} matches
   */
  show(sums, matches, limit = ROWS_AT_ONCE) {
    const ids = this.sorted(sums, matches);
    const headings = COLUMNS.map((title, column) => {
      const sort = () => {
        this.falling = column === this.column ? !this.falling : column < 2;
        this.column = column;
        this.show(sums, matches);
        $("#methods [aria-sort] button").focus();
      };
      const ariaSort = column !== this.column ? null : this.falling ? "descending" : "ascending";
      return make("th", { className: column < 2 ? "number" : "", ariaSort }, link(title, sort));
    });
    const body = make("tbody");
    for (const id of ids.slice(0, limit)) body.append(this.row(sums, id));
    const more = link(`Show more of the ${countWord(ids.length)}`, () => this.show(sums, matches, limit * 3));
    more.hidden = ids.length <= limit;
    const head = make("thead", {}, make("tr", {}, ...headings, make("th")));
    $("#methods").replaceChildren(make("table", {}, head, body), more);
  }
}
