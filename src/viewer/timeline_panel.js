// The timeline: a row for each lane, the choice of threads, and the range of time.
import { $, freshContext, inputAt, link, make, memo, palette, showTip } from "./dom.js";
import { LANES_AT_ONCE, LaneList } from "./lane_list.js";
import { plural } from "./number_format.js";
import { AXIS_LANE } from "./time_axis.js";

/** @import { Lane } from "./thread_tracks.js" */
/** @import { Page } from "./viewer_main.js" */

const SHORTEST_DRAG = 3; // pixels

export class Timeline {
  /** @type {WeakMap<Element, Lane>} By canvas. */
  lanes = new WeakMap();
  /** @type {Set<Element>} The lanes that are scrolled out of their list are not drawn. */
  seen = new Set([$("#axis canvas")]);
  /** @type {Map<number, HTMLElement>} By thread, in their order on the page. */
  buttons = new Map();
  /** The selected times, which during a drag are ahead of the state. */
  range = [0, Infinity];
  /** The times at the lanes' ends. */
  edges = [0, 1];
  built = memo();
  drawn = memo();

  /** @param {Page} page */
  constructor(page) {
    const { model, now, go } = (this.page = page);
    this.list = new LaneList(model);
    this.watcher = new IntersectionObserver((entries) => this.noteSeen(entries), { root: $("#lanes") });
    const seconds = (/** @type {string} */ id, /** @type {number} */ otherwise) =>
      inputAt(id).value === "" ? otherwise : Math.round(inputAt(id).valueAsNumber * 1e9);
    $("#from").onchange = $("#to").onchange = () => go({ from: seconds("#from", 0), to: seconds("#to", Infinity) });
    $("#magnify").onclick = () => go({ window: [now().from, Math.min(now().to, model.samples.last + 1)] });
    $("#whole").onclick = () => go({ from: 0, to: Infinity, window: [] });
    $("#every").onclick = () => go({ threads: [] });
    $("#range").hidden = $("#axis canvas").hidden = !model.timed;
    $("#every").style.visibility = model.threads.length > 1 ? "" : "hidden";
    this.adopt(/** @type {HTMLCanvasElement} */ ($("#axis canvas")), AXIS_LANE);
    new ResizeObserver(() => this.draw(this.seen)).observe($("#axis"));
  }

  /** @param {IntersectionObserverEntry[]} entries */
  noteSeen(entries) {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) this.draw([target]);
      this.seen[isIntersecting ? "add" : "delete"](target);
    }
  }

  /** @param {Page} page */
  static edgesOf({ state: { window, request }, model: { requests, samples } }) {
    if (window.length > 0) return window;
    const shown = request > 0 ? [requests[request - 1]] : request < 0 ? requests : [];
    if (shown.length === 0) return [samples.first, samples.last + 1];
    const end = shown.reduce((last, { start, length }) => Math.max(last, start + length), 0);
    return [Math.max(shown[0].start, 0), end + 1];
  }

  /** @param {ReturnType<LaneList["choose"]>} choice */
  build(choice) {
    const { model, now, go } = this.page;
    const focused = [...this.buttons].find(([, button]) => button === document.activeElement)?.[0];
    for (const canvas of $("#lanes").querySelectorAll("canvas")) {
      this.watcher.unobserve(canvas);
      this.seen.delete(canvas);
    }
    this.buttons.clear();
    const rows = document.createDocumentFragment();
    for (const { heading, lane, thread } of this.list.rows(this.page, choice)) {
      const canvas = make("canvas", { hidden: !model.timed });
      heading.style.height = heading.style.lineHeight = `${Math.min(lane.height, 20)}px`;
      canvas.style.height = `${lane.height}px`;
      rows.append(make("div", { className: "lane" }, heading, canvas));
      this.adopt(canvas, lane, thread);
      this.watcher.observe(canvas);
      if (thread === undefined) continue;
      heading.onclick = (event) => this.toggle(thread, event.shiftKey || event.ctrlKey || event.metaKey);
      this.buttons.set(thread, heading);
    }
    const rest = this.list.order.filter((thread) => !this.buttons.has(thread));
    const sort = rest.every((thread) => model.threads[thread].idle) ? "idle" : "more";
    const more = () => go({ lanes: now().lanes + LANES_AT_ONCE });
    if (rest.length > 0) rows.append(link(`Show ${plural(rest.length, `${sort} thread`)}`, more));
    $("#lanes").replaceChildren(rows);
    this.buttons.get(focused ?? -1)?.focus();
  }

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Lane} lane
   * @param {number} [thread]
   */
  adopt(canvas, lane, thread) {
    this.lanes.set(canvas, lane);
    const timeAt = (/** @type {number} */ x) => {
      const [left, right] = this.edges;
      return left + Math.min(Math.max(x / canvas.clientWidth, 0), 1) * (right - left);
    };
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
      const [from, to] = [anchor, event.offsetX].map(timeAt).sort((a, b) => a - b);
      this.range = [Math.floor(from / grain) * grain, Math.ceil(to / grain) * grain];
      this.draw(this.seen);
    };
    canvas.onpointerup = (event) => {
      const { go, state } = this.page;
      const click = lane.at(timeAt(event.offsetX), event.offsetY).click;
      const keepsThreads = thread === undefined || state.threads.length === 0 || state.threads.includes(thread);
      anchor = NaN;
      if (dragged) go({ from: this.range[0], to: this.range[1], ...(!keepsThreads && { threads: [thread] }) });
      else if (click) go(click);
      else if (thread !== undefined) this.toggle(thread, event.shiftKey);
    };
    canvas.onpointercancel = () => {
      anchor = NaN;
      this.range = [this.page.state.from, this.page.state.to];
      this.draw(this.seen);
    };
    canvas.onpointerleave = (event) => showTip(event, "");
  }

  /**
   * A thread that serves no request would show nothing while only requests are kept.
   * @param {number} thread
   * @param {boolean} besides
   */
  toggle(thread, besides) {
    const { state, model, go } = this.page;
    const rest = besides ? state.threads.filter((id) => id !== thread) : [];
    const { first, end } = model.threads[thread];
    const serves = model.samples.request.subarray(first, end).some((request) => request > 0);
    const threads = rest.length > 0 && state.threads.includes(thread) ? rest : [...rest, thread];
    go({ threads, ...(!serves && { request: 0 }) });
  }

  /** @param {number} by */
  step(by) {
    const order = [...this.buttons.keys()];
    const next = order[order.indexOf(this.page.state.threads[0]) + by];
    if (next === undefined) return;
    this.toggle(next, false);
    this.buttons.get(next)?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Iterable<Element>} canvases */
  draw(canvases) {
    const width = $("#axis canvas").clientWidth;
    if (width === 0) return;
    const [from, to] = this.edges;
    const scale = width / Math.max(to - from, 1);
    const colour = palette();
    const edge = (/** @type {number} */ time) => Math.min(Math.max((time - from) * scale, 0), width);
    for (const canvas of canvases) {
      const lane = /** @type {Lane} */ (this.lanes.get(canvas));
      const context = freshContext(/** @type {HTMLCanvasElement} */ (canvas), width, lane.height);
      lane.draw({ context, colour, width, from, scale });
      context.fillStyle = colour("veil");
      context.fillRect(0, 0, edge(this.range[0]), lane.height);
      context.fillRect(edge(this.range[1]), 0, width, lane.height);
    }
  }

  /** @param {Page} page */
  show(page) {
    this.page = page;
    const { from, to, threads, window, theme } = page.state;
    const choice = this.list.choose(page);
    this.built([JSON.stringify(choice)], () => this.build(choice));
    this.range = [from, to];
    this.edges = Timeline.edgesOf(page);
    inputAt("#from").value = from === 0 ? "" : String(from / 1e9);
    inputAt("#to").value = to === Infinity ? "" : String(to / 1e9);
    inputAt("#magnify").disabled = from === 0 && to === Infinity;
    $("#every").ariaPressed = String(threads.length === 0);
    const chosen = new Set(threads);
    for (const [thread, button] of this.buttons) button.ariaPressed = String(chosen.has(thread));
    this.drawn([page.sums, String(window), theme], () => this.draw(this.seen));
  }
}
