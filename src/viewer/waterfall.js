// One request's spans in order of time. Spans with the same name, call site and enclosing row share a row.
import { dataTable, numberColumn, placeColumn } from "./data_table.js";
import { clamped, make } from "./dom.js";
import { timeWord } from "./number_format.js";
import { entryOf } from "./stack_sums.js";

/** @import { Request, Span } from "./model.js" */
/** @import { Page } from "./viewer_main.js" */

/** @typedef {{spans: Span[], time: number, depth: number, children: Map<string, Step>}} Step */

const BAR_STEPS = 500;
const DEEPEST_INDENT = 8;

/**
 * The rows, each before those inside it.
 * @param {Span[]} spans
 */
function stepsOf(spans) {
  /** @type {Step} */
  const root = { spans: [], time: 0, depth: -1, children: new Map() };
  /** @type {Map<number, {end: number, step: Step}[]>} By thread. */
  const enclosing = new Map();
  for (const span of [...spans].sort((a, b) => a.start - b.start || b.length - a.length)) {
    const open = entryOf(enclosing, span.thread, () => [{ end: Infinity, step: root }]);
    while (open[open.length - 1].end < span.start + (span.length || 1)) open.pop();
    const { children, depth } = open[open.length - 1].step;
    const key = `${span.method}:${span.line}:${span.name}`;
    const step = entryOf(children, key, () => ({ spans: [], time: 0, depth: depth + 1, children: new Map() }));
    step.spans.push(span);
    step.time += span.length;
    open.push({ end: span.start + span.length, step });
  }
  const steps = [];
  for (const todo = [root]; todo.length > 0; ) {
    const step = /** @type {Step} */ (todo.pop());
    steps.push(step);
    for (const child of [...step.children.values()].reverse()) todo.push(child);
  }
  return steps.slice(1);
}

/**
 * Spans that are too close to be told apart are drawn as one.
 * @param {Request} request
 * @param {Span[]} spans
 */
function barCell(request, spans) {
  const stepAt = (/** @type {number} */ time) => (BAR_STEPS * (time - request.start)) / (request.length || 1);
  /** @type {number[][]} */
  const marks = [];
  for (const { start, length } of spans) {
    const [left, right] = [stepAt(start), stepAt(start + length)].map((at) => Math.min(Math.max(at, 0), BAR_STEPS));
    const last = marks[marks.length - 1];
    if (last && left < last[1] + 0.5) last[1] = Math.max(last[1], right);
    else marks.push([left, right]);
  }
  const bar = make("div", { className: "track" });
  for (const [left, right] of marks) {
    const { style } = bar.appendChild(make("i"));
    style.left = `${(100 * left) / BAR_STEPS}%`;
    style.width = `${(100 * (right - left)) / BAR_STEPS}%`;
  }
  return make("td", { className: "when" }, bar);
}

/** @param {Step} step */
function nameCell({ spans, depth }) {
  const cell = make("td", {}, clamped(spans[0].name));
  cell.style.paddingLeft = `${10 + 14 * Math.min(depth, DEEPEST_INDENT)}px`;
  return cell;
}

/**
 * @param {Page} page
 * @param {Request} request
 * @param {Span[]} spans
 */
export const waterfall = (page, request, spans) =>
  dataTable(page, { id: "waterfall", least: 200 }, stepsOf(spans), [
    numberColumn("Total", ({ time }) => time, timeWord),
    numberColumn("Count", ({ spans }) => spans.length),
    {
      title: `0 to ${timeWord(request.length)}`,
      value: ({ spans }) => -spans[0].start,
      cell: ({ spans }) => barCell(request, spans),
    },
    { title: "Span", value: ({ spans }) => spans[0].name, cell: nameCell },
    placeColumn(page, "Call site", ({ spans }) => spans[0]),
  ]);
