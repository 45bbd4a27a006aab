// A source file, with the cost of each line, and the spans and objects that it made.
import { costCell, faint, make, warning } from "./dom.js";
import { bytesWord, costWord, countWord, placeWord, timeWord } from "./number_format.js";
import { objectTotals } from "./object_totals.js";
import { selectedSpans, spanTotals } from "./selection.js";
import { entryOf, outermost } from "./stack_sums.js";

/** @import { Model, Place, Span } from "./model.js" */
/** @import { Page } from "./viewer_main.js" */

const LINES_AROUND = 1500;
const NOTES_ON_A_LINE = 3;

/**
 * @param {Page} page
 * @param {number} file
 */
function lineCosts({ model: { stacks, methods }, sums }, file) {
  const lineOf = (/** @type {number} */ id) => (methods[stacks.method[id]].file === file ? stacks.line[id] : -1);
  const outer = outermost(stacks, lineOf);
  /** @type {Map<number, {self: number, total: number}>} */
  const costs = new Map();
  for (let id = 1; id < stacks.count; id++) {
    if (sums.total[id] <= 0 || lineOf(id) <= 0) continue;
    const cost = entryOf(costs, lineOf(id), () => ({ self: 0, total: 0 }));
    cost.self += sums.self[id];
    if (outer[id]) cost.total += sums.total[id];
  }
  return costs;
}

/**
 * @param {Page} page
 * @param {number} file
 */
function lineNotes({ model, state }, file) {
  const isHere = (/** @type {Place} */ { method, line }) => model.methods[method]?.file === file && line > 0;
  /** @type {Map<number, string[]>} */
  const notes = new Map();
  const sites = model.samples.objects && model.mode !== "samples" ? objectTotals(model, state).sites : [];
  for (const { line, objects, bytes, className } of sites.filter(isHere)) {
    entryOf(notes, line, () => []).push(`${bytesWord(bytes)} in ${countWord(objects)} × ${className || "object"}`);
  }
  /** @type {Map<number, Span[]>} */
  const spans = new Map();
  for (const span of selectedSpans(model, state)) if (isHere(span)) entryOf(spans, span.line, () => []).push(span);
  for (const [line, own] of spans) {
    for (const { time, count, name } of spanTotals(own)) {
      entryOf(notes, line, () => []).push(`${timeWord(time)} in ${countWord(count)} × ${name}`);
    }
  }
  return notes;
}

/** @param {Model["files"][number]} file */
function sourceWarning({ path, text, differs, failure }) {
  if (differs) return `${path} differs from the file that was profiled, so costs may be beside the wrong lines.`;
  if (failure) return `${path} could not be read: ${failure}. If it is elsewhere, add --source-map FROM=TO.`;
  return text === undefined ? "This page holds no source. Use rblens view, or export it with --source." : "";
}

/**
 * The row of the chosen line, or else of the method's first, has the class "chosen".
 * @param {Page} page
 */
export function sourceView(page) {
  const { model, state } = page;
  const { unit, whole, methodTotal } = page.sums;
  const method = model.methods[state.method];
  if (!method) return [faint("Choose a method first.")];
  if (method.file < 0) return [faint(`${method.name} has no source file. Press c for its callers.`)];
  const file = model.files[method.file];
  const chosen = state.line || method.line;
  const [costs, notes] = [lineCosts(page, method.file), lineNotes(page, method.file)];
  const lines = file.text?.replace(/\r?\n$/, "").split(/\r?\n/) ?? [];
  const near = lines.map((_, index) => index + 1).filter((number) => Math.abs(number - chosen) <= LINES_AROUND);
  const numbers = new Set([...near, ...costs.keys(), ...notes.keys(), ...(state.line > 0 ? [state.line] : [])]);
  const body = make("tbody");
  for (const number of [...numbers].sort((a, b) => a - b)) {
    const { self, total } = costs.get(number) ?? { self: 0, total: 0 };
    const cells = [total, self].map((sum) => costCell(sum ? costWord(unit, sum, whole) : "", sum, whole));
    const texts = notes.get(number)?.slice(0, NOTES_ON_A_LINE) ?? [];
    const own = texts.map((title) => make("p", { className: "note", title }, title));
    cells.push(make("td", { className: "number faint" }, String(number)));
    cells.push(make("td", { className: "code" }, lines[number - 1] ?? "", ...own));
    body.append(make("tr", { className: number === chosen ? "chosen" : "" }, ...cells));
  }
  const titles = ["Total", "Self", "Line"].map((title) => make("th", { className: "number" }, title));
  const head = make("thead", {}, make("tr", {}, ...titles, make("th")));
  const cost = costWord(unit, methodTotal[state.method], whole);
  const about = `  ${placeWord(model, state.method, state.line)}  ·  ${cost} in this method and what it calls`;
  return [
    make("h2", {}, method.name, faint(about)),
    ...(sourceWarning(file) ? [warning(sourceWarning(file))] : []),
    make("div", { className: "lines", tabIndex: 0 }, make("table", {}, head, body)),
  ];
}
