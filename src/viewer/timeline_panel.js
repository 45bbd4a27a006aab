// The timeline: a row for each lane, the choice of threads, and the range of time.
import { $, freshContext, inputAt, link, make, palette, showTip } from "./dom.js";
import { LANE_HEIGHT, gvlLane, rivalsOf, spanLane, stateLane } from "./thread_tracks.js";
import { countWord, timeWord } from "./number_format.js";

/** @import { Lane, Sheet } from "./thread_tracks.js" */
/** @import { Model } from "./model.js" */
/** @import { Selection } from "./selection.js" */

const LANES_AT_ONCE = 250;
const SHORTEST_DRAG = 3; // pixels
const TICK_GAP = 80; // pixels, at least

/** @param {Sheet} sheet */
function drawAxis({ context, colour, width, from, scale }) {
  const power = 10 ** Math.floor(Math.log10(TICK_GAP / scale));
  const step = /** @type {number} */ ([1, 2, 5, 10].find((it) => it * power * scale >= TICK_GAP)) * power;
  const digits = Math.min(Math.max(9 - Math.floor(Math.log10(step)), 0), 9);
  context.fillStyle = colour("faint");
  for (let i = 0; i <= width / TICK_GAP; i++) {
    const time = (Math.ceil(from / step) + i) * step;
    context.fillRect((time - from) * scale, 4, 1, LANE_HEIGHT);
    context.fillText(`${(time / 1e9).toFixed(digits)}s`, (time - from) * scale + 4, LANE_HEIGHT / 2);
  }
}

export class Timeline {
  /** @type {Map<Element, Lane>} By canvas. */
  lanes = new Map();
  /** @type {Set<Element>} Only the lanes that can be seen are drawn. */
  seen = new Set();
  /** @type {Map<number, HTMLElement>} By thread, in their order on the page. */
  buttons = new Map();

  /**
   * @param {Model} model
   * @param {Selection} selection
   * @param {() => void} changed
   */
  constructor(model, selection, changed) {
    this.model = model;
    this.selection = selection;
    this.changed = changed;
    this.shown = this.wholeRange();
    this.watcher = new IntersectionObserver((entries) => {
      for (const { target, isIntersecting } of entries) {
        if (isIntersecting) this.drawLanes([target]);
        this.seen[isIntersecting ? "add" : "delete"](target);
      }
    });
    /** @type {Map<number, Model["spans"]>} */
    this.spans = new Map(model.threads.map((_, thread) => [thread, []]));
    for (const span of model.spans) this.spans.get(span[0])?.push(span);
    this.listen();
    this.addLanes();
  }

  wholeRange() {
    return [this.model.samples.first, this.model.samples.last + 1];
  }

  listen() {
    const seconds = (/** @type {string} */ id, /** @type {number} */ otherwise) =>
      inputAt(id).value === "" ? otherwise : Math.round(inputAt(id).valueAsNumber * 1e9);
    $("#from").onchange = $("#to").onchange = () => this.select(seconds("#from", 0), seconds("#to", Infinity));
    $("#magnify").onclick = () => this.magnify();
    $("#whole").onclick = () => this.reset();
    $("#every").onclick = () => this.choose([...this.model.threads.keys()]);
    $("#range").hidden = $("#axis canvas").hidden = !this.model.timed;
    $("#every").style.visibility = this.model.threads.length > 1 ? "" : "hidden";
    /** @type {Lane} */
    const axis = { height: LANE_HEIGHT, draw: drawAxis, at: (time) => ({ text: timeWord(time) }) };
    this.adopt(/** @type {HTMLCanvasElement} */ ($("#axis canvas")), axis);
  }

  addLanes() {
    const { threads, focus, unfolded, timed, hasStates } = this.model;
    if (threads.length === 0) return;
    if (timed && hasStates && rivalsOf(this.model, focus).length > 1) {
      this.addRow(make("span", {}, "Who held the GVL"), gvlLane(this.model, () => [...this.selection.threads][0]));
    }
    const others = [...threads.keys()].filter((id) => id !== focus);
    const idle = others.filter((id) => threads[id].idle && !unfolded);
    this.addThreads([focus, ...others.filter((id) => !threads[id].idle || unfolded)], "more");
    this.offer(idle, "idle");
  }

  /**
   * @param {number[]} threads
   * @param {string} sort
   */
  offer(threads, sort) {
    if (threads.length === 0) return;
    const button = link(`Show ${countWord(threads.length)} ${sort} thread${threads.length === 1 ? "" : "s"}`, () => {
      button.remove();
      this.addThreads(threads, sort);
      this.draw();
    });
    $("#lanes").append(button);
  }

  /**
   * @param {number[]} threads
   * @param {string} sort
   */
  addThreads(threads, sort) {
    for (const thread of threads.slice(0, LANES_AT_ONCE)) {
      const { name, tid } = this.model.threads[thread];
      const button = make("button", { title: tid ? `${name}, tid ${tid}` : name }, name);
      button.onclick = (event) => this.toggle(thread, event.shiftKey || event.ctrlKey || event.metaKey);
      this.buttons.set(thread, button);
      this.addRow(button, stateLane(this.model, thread), thread);
      const spans = this.spans.get(thread) ?? [];
      if (spans.length > 0) this.addRow(make("span", {}, "  spans"), spanLane(this.model, spans), thread);
    }
    this.offer(threads.slice(LANES_AT_ONCE), sort);
  }

  /**
   * @param {HTMLElement} heading
   * @param {Lane} lane
   * @param {number} [thread]
   */
  addRow(heading, lane, thread) {
    const canvas = make("canvas", { hidden: !this.model.timed });
    canvas.style.height = `${lane.height}px`;
    $("#lanes").append(make("div", { className: "lane" }, heading, canvas));
    this.adopt(canvas, lane, thread);
  }

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Lane} lane
   * @param {number} [thread]
   */
  adopt(canvas, lane, thread) {
    this.lanes.set(canvas, lane);
    this.watcher.observe(canvas);
    const timeAt = (/** @type {number} */ x) =>
      this.shown[0] + Math.min(Math.max(x / canvas.clientWidth, 0), 1) * (this.shown[1] - this.shown[0]);
    let anchor = NaN;
    let dragged = false;
    canvas.onpointerdown = (event) => {
      [anchor, dragged] = [event.offsetX, false];
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      dragged = Math.abs(event.offsetX - anchor) >= (dragged ? 1 : SHORTEST_DRAG);
      showTip(event, dragged ? "" : lane.at(timeAt(event.offsetX), event.offsetY).text.trim());
      if (!dragged) return;
      const grain = 10 ** Math.max(Math.floor(Math.log10(timeAt(1) - timeAt(0))), 0);
      const ends = [anchor, event.offsetX].map((x) => Math.round(timeAt(x) / grain) * grain);
      [this.selection.from, this.selection.to] = ends.sort((a, b) => a - b);
      this.draw();
    };
    canvas.onpointerup = (event) => {
      const range = dragged ? null : lane.at(timeAt(event.offsetX), event.offsetY).range;
      if (range) [this.selection.from, this.selection.to] = range;
      const keepsThreads = thread === undefined || (dragged && this.selection.threads.has(thread));
      anchor = NaN;
      if (keepsThreads) this.changed();
      else this.toggle(thread, event.shiftKey);
    };
    canvas.onpointercancel = () => (anchor = NaN);
    canvas.onpointerleave = (event) => showTip(event, "");
  }

  /** @param {number[]} threads */
  choose(threads) {
    this.selection.threads = new Set(threads);
    this.changed();
  }

  /**
   * @param {number} thread
   * @param {boolean} besides
   */
  toggle(thread, besides) {
    const rest = besides ? [...this.selection.threads].filter((id) => id !== thread) : [];
    this.choose(rest.length > 0 && this.selection.threads.has(thread) ? rest : [...rest, thread]);
  }

  /** @param {number} by */
  step(by) {
    const order = [...this.buttons.keys()];
    const next = order[order.indexOf([...this.selection.threads][0]) + by];
    if (next === undefined) return;
    this.buttons.get(next)?.scrollIntoView({ block: "nearest" });
    this.choose([next]);
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  select(from, to) {
    Object.assign(this.selection, { from, to });
    this.changed();
  }

  magnify() {
    const [first, last] = this.wholeRange();
    const range = [Math.max(this.selection.from, first), Math.min(this.selection.to, last)];
    if (range[0] < range[1]) this.shown = range;
    this.draw();
  }

  reset() {
    this.shown = this.wholeRange();
    this.select(0, Infinity);
  }

  /** @param {Iterable<Element>} canvases */
  drawLanes(canvases) {
    const width = $("#axis canvas").clientWidth;
    if (width === 0) return;
    const [from, to] = this.shown;
    const scale = width / Math.max(to - from, 1);
    const colour = palette();
    const edge = (/** @type {number} */ time) => Math.min(Math.max((time - from) * scale, 0), width);
    for (const canvas of canvases) {
      const lane = /** @type {Lane} */ (this.lanes.get(canvas));
      const context = freshContext(/** @type {HTMLCanvasElement} */ (canvas), width, lane.height);
      lane.draw({ context, colour, width, from, scale });
      context.fillStyle = colour("veil");
      context.fillRect(0, 0, edge(this.selection.from), lane.height);
      context.fillRect(edge(this.selection.to), 0, width, lane.height);
    }
  }

  draw() {
    const { from, to, threads } = this.selection;
    inputAt("#from").value = from > 0 ? String(from / 1e9) : "";
    inputAt("#to").value = to < Infinity ? String(to / 1e9) : "";
    inputAt("#from").placeholder = "start";
    inputAt("#to").placeholder = "end";
    inputAt("#magnify").disabled = from === 0 && to === Infinity;
    $("#every").ariaPressed = String(threads.size === this.model.threads.length);
    for (const [thread, button] of this.buttons) button.ariaPressed = String(threads.has(thread));
    this.drawLanes(this.seen);
  }
}
