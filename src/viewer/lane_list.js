// Which lanes the timeline has, and their headings.
import { make } from "./dom.js";
import { memoryLane } from "./memory_timeline.js";
import { placeWord, timeWord } from "./number_format.js";
import { requestState, requestWords } from "./request_panel.js";
import { entryOf } from "./stack_sums.js";
import { boxLane, gvlLane, objectLane, rivalsOf, stateLane } from "./thread_tracks.js";

/** @import { Model, Request, Span } from "./model.js" */
/** @import { Lane } from "./thread_tracks.js" */
/** @import { Page } from "./viewer_main.js" */

/** @typedef {{heading: HTMLElement, lane: Lane, thread?: number}} LaneRow */

export const LANES_AT_ONCE = 250;
const MOST_SPAN_LANES = 3;
const MEMORY_LANES = 4;
const LONGEST_TAIL = 18;

/**
 * @template {{thread: number}} Item
 * @param {Item[]} items
 */
function byThread(items) {
  /** @type {Map<number, Item[]>} */
  const lists = new Map();
  for (const item of items) entryOf(lists, item.thread, () => []).push(item);
  return lists;
}

/**
 * The threads of a pool differ only at the end of their names, or only by tid, so it is the middle that gives way.
 * @param {Model["threads"][number]} thread
 * @param {boolean} ambiguous
 */
function threadButton({ name, tid }, ambiguous) {
  const title = ambiguous && tid ? `${name}, tid ${tid}` : name;
  const cut = Math.max(title.length - LONGEST_TAIL, 0);
  const at = cut + Math.max(title.slice(cut).search(/\d/), 0);
  const parts = [title.slice(0, at), title.slice(at)].map((part) => make("span", {}, part));
  return make("button", { title: tid ? `${name}, tid ${tid}` : name }, ...parts);
}

export class LaneList {
  /** @param {Model} model */
  constructor(model) {
    const { threads, focus, samples } = model;
    this.spans = byThread(model.spans);
    this.requests = byThread(model.requests);
    /** @type {Map<string, number>} */
    this.namesakes = new Map();
    for (const { name } of threads) this.namesakes.set(name, (this.namesakes.get(name) ?? 0) + 1);
    const bytes = threads.map(({ first, end }) => samples.bytes.subarray(first, end).reduce((a, b) => a + b, 0));
    const rank = (/** @type {number} */ id) =>
      samples.objects ? bytes[id] : model.request && this.requests.has(id) ? 2 : Number(id === focus);
    const hasWork = (/** @type {number} */ id) => threads[id].count > 0 || this.spans.has(id) || this.requests.has(id);
    const listed = [...threads.keys()].filter((id) => hasWork(id) && !threads[id].own);
    /** The threads that may have a lane, in their order on the page. */
    this.order = listed.sort((a, b) => rank(b) - rank(a));
  }

  /**
   * The threads that have a lane now, those of them that have one for their spans, and the processes' memory.
   * @param {Page} page
   */
  choose({ model, state }) {
    const { threads, focus, samples, requests } = model;
    const isBusy = (/** @type {number} */ id) => {
      if (state.request > 0) return id === requests[state.request - 1].thread;
      if (model.request !== 0) return this.requests.has(id);
      return samples.objects || id === focus || !threads[id].idle;
    };
    const wanted = new Set([this.order.filter(isBusy), state.threads].flatMap((ids) => ids.slice(0, LANES_AT_ONCE)));
    for (const id of this.order.filter((it) => !wanted.has(it)).slice(0, state.lanes)) wanted.add(id);
    const shown = this.order.filter((id) => wanted.has(id));
    let withSpans = shown.filter((id) => this.spans.has(id));
    if (withSpans.length > MOST_SPAN_LANES) withSpans = state.threads.length > MOST_SPAN_LANES ? [] : state.threads;
    const pids = new Set(shown.map((id) => threads[id].pid));
    const tracks = [...model.memory.keys()].filter((track) => pids.has(model.memory[track].pid));
    return { shown, withSpans, tracks: samples.objects || state.tab === "memory" ? tracks.slice(0, MEMORY_LANES) : [] };
  }

  /**
   * @param {Page} page
   * @param {ReturnType<LaneList["choose"]>} choice
   */
  rows({ model, now }, { shown, withSpans, tracks }) {
    const { threads, timed, hasStates, samples } = model;
    const aboutRequest = (/** @type {Request} */ request) => ({
      text: requestWords(request).join("\n"),
      click: requestState(request),
    });
    const aboutSpan = (/** @type {Span} */ { name, start, length, thread, labels, method, line }) => {
      const pairs = Array.from(model.labelSets[labels], ([key, value]) => `${key}: ${value}`);
      const words = [name, timeWord(length), method < 0 ? "" : placeWord(model, method, line), ...pairs];
      return { text: words.filter(Boolean).join("\n"), click: { threads: [thread], from: start, to: start + length } };
    };
    const weights = () => (now().unit === "bytes" ? samples.bytes : samples.weight);
    /** @type {LaneRow[]} */
    const rows = [];
    const add = (/** @type {string} */ title, /** @type {Lane} */ lane) =>
      rows.push({ heading: make("span", {}, title), lane });
    for (const { pid, readings } of tracks.map((track) => model.memory[track])) {
      add(model.memory.length > 1 ? `Memory of ${pid}` : "Memory", memoryLane(readings));
    }
    if (timed && hasStates && shown.length > 0 && rivalsOf(model, shown[0]).length > 1) {
      add("Who held the GVL", gvlLane(model, () => now().threads[0] ?? shown[0]));
    }
    for (const thread of shown) {
      const heading = threadButton(threads[thread], Number(this.namesakes.get(threads[thread].name)) > 1);
      const lane = samples.objects ? objectLane(model, thread, weights) : stateLane(model, thread);
      rows.push({ heading, lane, thread });
      const [requests, spans] = [this.requests.get(thread), withSpans.includes(thread) && this.spans.get(thread)];
      if (requests) add("  requests", boxLane(requests, "app", aboutRequest));
      if (spans) add("  spans", boxLane(spans, "span", aboutSpan));
    }
    return rows;
  }
}
