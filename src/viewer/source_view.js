// A source file, with the cost of each line.
import { $, costCell, make } from "./dom.js";
import { outermost } from "./model.js";
import { costWord, placeWord } from "./number_format.js";

/** @import { Model } from "./model.js" */
/** @import { Sums } from "./selection.js" */

const LINES_AROUND = 1500;

/**
 * @param {Model} model
 * @param {Sums} sums
 * @param {number} file
 */
function lineCosts({ stacks, methods }, sums, file) {
  const lineOf = (/** @type {number} */ id) => (methods[stacks.method[id]].file === file ? stacks.line[id] : -1);
  const outer = outermost(stacks, lineOf);
  /** @type {Map<number, {self: number, total: number}>} */
  const costs = new Map();
  for (let id = 1; id < stacks.count; id++) {
    if (sums.total[id] <= 0 || lineOf(id) <= 0) continue;
    const cost = costs.get(lineOf(id)) ?? { self: 0, total: 0 };
    cost.self += sums.self[id];
    if (outer[id]) cost.total += sums.total[id];
    costs.set(lineOf(id), cost);
  }
  return costs;
}

/** @param {Model["files"][number]} file */
function sourceWarning({ path, text, differs, failure }) {
  if (differs) return `${path} differs from the file that was profiled, so costs may be beside the wrong lines.`;
  if (failure) return `${path} could not be read: ${failure}. If it is elsewhere, add --source-map FROM=TO.`;
  return text === undefined ? "This page holds no source. Use rblens view, or export it with --source." : "";
}

/**
 * @param {Model} model
 * @param {Sums} sums
 * @param {number} id Of a method, or -1.
 */
export function showSource(model, sums, id) {
  const method = model.methods[id];
  if (!method || method.file < 0) {
    const words = method ? `${method.name} has no source file. Press c for its callers.` : "Choose a method first.";
    return $("#source").replaceChildren(make("p", { className: "faint" }, words));
  }
  const file = model.files[method.file];
  const costs = lineCosts(model, sums, method.file);
  const lines = file.text?.replace(/\r?\n$/, "").split(/\r?\n/) ?? [];
  const near = lines.map((_, index) => index + 1).filter((number) => Math.abs(number - method.line) <= LINES_AROUND);
  const body = make("tbody");
  for (const number of [...new Set([...near, ...costs.keys()])].sort((a, b) => a - b)) {
    const { self, total } = costs.get(number) ?? { self: 0, total: 0 };
    const cells = [total, self].map((sum) => costCell(sum ? costWord(model, sum, sums.whole) : "", sum, sums.whole));
    cells.push(make("td", { className: "number faint" }, String(number)));
    cells.push(make("td", { className: "code" }, lines[number - 1] ?? ""));
    body.append(make("tr", { className: number === method.line ? "first" : "" }, ...cells));
  }
  const titles = ["Total", "Self", "Line"].map((title) => make("th", { className: "number" }, title));
  const head = make("thead", {}, make("tr", {}, ...titles, make("th")));
  const scroller = make("div", { tabIndex: 0 }, make("table", {}, head, body));
  $("#source").replaceChildren(
    make("h2", {}, method.name, make("span", { className: "faint" }, `  ${placeWord(model, id)}`)),
    make("p", { className: "warning", hidden: !sourceWarning(file) }, sourceWarning(file)),
    scroller,
  );
  scroller.scrollTop = ($("#source .first")?.offsetTop ?? 0) - 60;
}
