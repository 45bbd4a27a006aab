// The findings, and the summary of what is selected.
import { $, costCell, link, make } from "./dom.js";
import { STATE_WORDS, costWord, shareWord, timeWord } from "./number_format.js";

/** @import { Model } from "./model.js" */
/** @import { Selection, Sums } from "./selection.js" */

const SUMMARY_ROWS = 12;

/** @type {Record<string, string>} */
const ORIGIN_WORDS = {
  unknown: "Unknown code",
  app: "The app",
  gem: "The gem ",
  stdlib: "The standard library",
  c: "C",
  gc: "The GC",
  kernel: "System calls",
};

/**
 * @param {Model} model
 * @param {(method: number) => void} reveal
 */
export function showFindings(model, reveal) {
  $("#warnings").append(...model.warnings.map((text) => make("p", { className: "warning" }, text)));
  for (const { title, text, next_step: step, function: name, file, source } of model.findings) {
    const isThere = (/** @type {number} */ it) => (it < 0 ? !file : Boolean(file?.endsWith(model.files[it].path)));
    const method = model.methods.findIndex((each) => each.name === name && isThere(each.file));
    const next = make("p", { className: "faint" }, `${step} `, method < 0 ? "" : link("Show me", () => reveal(method)));
    const statement = make("p", {}, text.slice(0, text.length - step.length));
    const quote = source ? make("code", {}, source) : "";
    $("#findings").append(make("article", {}, make("h2", {}, title), statement, next, quote));
  }
}

/**
 * Sums the weights of rows with the same name. Gives no table if there is no weight.
 * @param {string} title
 * @param {[name: string, weight: number][]} rows
 * @param {(weight: number, whole: number) => string} word
 */
function ranking(title, rows, word) {
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const [name, weight] of rows) if (weight > 0) sums.set(name, (sums.get(name) ?? 0) + weight);
  const whole = [...sums.values()].reduce((a, b) => a + b, 0);
  const ranked = [...sums].sort((a, b) => b[1] - a[1]);
  const rest = ranked.splice(SUMMARY_ROWS);
  if (rest.length > 0) ranked.push([`${rest.length} more`, rest.reduce((sum, [, weight]) => sum + weight, 0)]);
  const body = ranked.map(([name, sum]) =>
    make("tr", {}, costCell(word(sum, whole), sum, whole), make("td", {}, name)),
  );
  return whole > 0 ? [make("div", {}, make("h2", {}, title), make("table", {}, make("tbody", {}, ...body)))] : [];
}

/**
 * @param {Model} model
 * @param {Selection} selection
 * @param {Sums} sums
 */
export function showSummary(model, { threads, from, to }, sums) {
  const cost = (/** @type {number} */ weight, /** @type {number} */ whole) => costWord(model, weight, whole);
  const waits = model.gvl.filter(([waiter]) => threads.has(waiter));
  const spans = model.spans.filter(([thread]) => threads.has(thread));
  $("#summary").replaceChildren(
    ...ranking("States", model.hasStates ? STATE_WORDS.map((word, state) => [word, sums.states[state]]) : [], cost),
    ...ranking(
      "Who held the GVL while it waited, in the whole recording",
      waits.map(([, holder, method, time]) => [`${holder} in ${method}`, time]),
      (time, whole) => `${timeWord(time)} (${shareWord(time, whole)})`,
    ),
    ...ranking(
      "Whose code ran",
      model.methods.map((method, id) => [ORIGIN_WORDS[method.origin] + method.gem, sums.methodSelf[id]]),
      cost,
    ),
    ...ranking(
      "Spans",
      spans.map(([, start, length, name]) => [name, Math.min(start + length, to) - Math.max(start, from)]),
      timeWord,
    ),
    make("div", {}, make("h2", {}, "About this recording"), make("p", { className: "faint" }, model.smallPrint)),
  );
}
