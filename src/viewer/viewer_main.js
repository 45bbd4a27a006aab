// The viewer's state, and the one path from a change of it to the address and the screen.
import { Address } from "./address.js";
import { bootPanel } from "./boot_panel.js";
import { $, $$, inputAt, memo, otherTheme, setTheme, startPage, warning } from "./dom.js";
import { FilterBar, selectionWords } from "./filter_bar.js";
import { findingBanner, findingCards } from "./findings_panel.js";
import { FlamePanel } from "./flame_panel.js";
import { runsInFramework } from "./gem_folding.js";
import { bindKeys } from "./key_bindings.js";
import { LANES_AT_ONCE } from "./lane_list.js";
import { memoryPanel } from "./memory_panel.js";
import { matchNames, weighMatches } from "./method_search.js";
import { methodTable } from "./method_table.js";
import { loadModel } from "./model.js";
import { STATE_WORDS, costWord, countWord, plural, timeWord, weightWord } from "./number_format.js";
import { requestPanel } from "./request_panel.js";
import { ANY_REQUEST, weigh } from "./selection.js";
import { sourceView } from "./source_view.js";
import { outermost } from "./stack_sums.js";
import { suitePanel } from "./suite_panel.js";
import { summaryPanel } from "./summary_panel.js";
import { Timeline } from "./timeline_panel.js";

/** @import { Model } from "./model.js" */
/** @import { Unit } from "./number_format.js" */
/** @import { Sums } from "./selection.js" */

/** @typedef {ReturnType<typeof openingState>} State */

/**
 * @typedef {object} Page What the panels draw from.
 * @property {Model} model
 * @property {State} state
 * @property {State} first
 * @property {Sums} sums
 * @property {?boolean[]} matches By method, while there is a search.
 * @property {() => State} now The state as it is by then, for a listener that outlives this one.
 * @property {(changes: Partial<State>, history?: "push" | "replace" | "later") => void} go
 */

/** @type {Record<string, (page: Page) => (Node | string)[]>} The tabs other than the flame graph's. */
const PANELS = {
  methods: methodTable,
  source: sourceView,
  summary: summaryPanel,
  requests: requestPanel,
  memory: memoryPanel,
  boot: bootPanel,
  tests: suitePanel,
};

/** @param {Model} model */
function openingState({ threads, mode, samples, request, allLanes }) {
  const subjects = [...threads.keys()].filter((id) => threads[id].subject);
  const numbers = (/** @type {number[]} */ ...list) => list;
  const texts = (/** @type {string[]} */ ...list) => list;
  return {
    tab: samples.objects && mode !== "samples" ? "memory" : "flame",
    threads: subjects.length < threads.length ? subjects : [],
    states: numbers(),
    labels: texts(),
    request,
    from: 0,
    to: Infinity,
    unit: !samples.objects ? "time" : samples.bytes.some((bytes) => bytes > 0) ? "bytes" : "objects",
    /** The times at the timeline's edges, once it is zoomed. */
    window: numbers(),
    /** How many threads have a lane besides the busy and the selected ones. */
    lanes: allLanes ? LANES_AT_ONCE : 0,
    view: "down",
    /** The method whose callers or callees are drawn. */
    root: -1,
    fold: false,
    zoom: numbers(),
    box: numbers(),
    /** The chosen method, and the line of it. */
    method: -1,
    line: 0,
    search: "",
    tables: texts(),
    findings: false,
    /** The finding that led here. */
    finding: -1,
    theme: "",
  };
}

class Viewer {
  /** @type {ReturnType<typeof memo<Sums>>} */
  sums = memo();
  /** @type {ReturnType<typeof memo<boolean[]>>} */
  matches = memo();
  cards = memo();
  subject = memo();

  /** @param {Model} model */
  constructor(model) {
    this.model = model;
    this.outer = outermost(model.stacks, (id) => model.stacks.method[id]);
    this.first = this.state = openingState(model);
    const page = this.pageOf(this.first);
    const selfWithSource = page.sums.methodSelf.map((weight, id) => (model.methods[id].file < 0 ? 0 : weight));
    this.first.method = selfWithSource.indexOf(selfWithSource.reduce((a, b) => Math.max(a, b), 0));
    this.first.fold = runsInFramework(model, page.sums.self);
    this.address = new Address(this.first, ["labels", "tables"]);
    this.flamePanel = new FlamePanel(page, page.sums.self);
    this.filterBar = new FilterBar(page);
    this.timeline = new Timeline(page);
    this.addHeading();
    this.hideEmptyTabs();
    this.listen();
    this.show(this.address.read());
  }

  /**
   * @param {State} state
   * @returns {Page}
   */
  pageOf(state) {
    const { model, first } = this;
    const { threads, states, labels, request, from, to, unit, search } = state;
    const selection = JSON.stringify([threads, states, labels, request, from, to, unit]);
    const sums = this.sums([selection], () => weigh(model, state, /** @type {Unit} */ (unit), this.outer));
    const match = () => matchNames(model.methods.map(({ name }) => name), search);
    const matches = search ? this.matches([search], match) : null;
    return { model, state, first, sums, matches, now: () => this.state, go: (...all) => this.go(...all) };
  }

  /** @type {Page["go"]} */
  go(changes, history = "push") {
    this.show({ ...this.state, finding: -1, ...("method" in changes && { line: 0 }), ...changes });
    if (history !== "later") this.address.write(this.state, history === "replace");
  }

  /**
   * An address may be mistyped, or from another page.
   * @param {State} state
   */
  checked(state) {
    const { threads, methods, requests, samples } = this.model;
    /** @type {Partial<Record<keyof State, boolean>>} */
    const sound = {
      tab: $$("[data-tab]:not([hidden])").some((button) => button.dataset.tab === state.tab),
      threads: state.threads.every((thread) => threads[thread]),
      states: state.states.every((it) => STATE_WORDS[it]),
      request: state.request >= ANY_REQUEST && state.request <= requests.length,
      unit: (samples.objects ? ["objects", "bytes"] : ["time"]).includes(state.unit),
      window: state.window.length === 0 || state.window[0] < state.window[1],
      view: ["down", "up", ...(methods[state.root] ? ["callers", "callees"] : [])].includes(state.view),
      method: state.method in methods,
    };
    const unsound = Object.entries(this.first).filter(([key]) => sound[/** @type {keyof State} */ (key)] === false);
    return { ...state, ...Object.fromEntries(unsound) };
  }

  addHeading() {
    const { title, ruby, weightName, samples, threads, timed, warnings } = this.model;
    const duration = timed && timeWord(samples.last - samples.first);
    const details = [duration, weightName, plural(threads.length, "thread"), ruby && `Ruby ${ruby}`];
    $("#title").textContent = $("#title").title = title;
    $("#subtitle").textContent = details.filter(Boolean).join("  ·  ");
    $("#warnings").append(...warnings.map(warning));
  }

  hideEmptyTabs() {
    const { samples, requests, byEntry, memory, hasBoot, hasSuite } = this.model;
    $("[data-tab=requests]").hidden = requests.length === 0 && !byEntry;
    $("[data-tab=memory]").hidden = this.model.mode === "samples" || (!samples.objects && memory.length === 0);
    $("[data-tab=boot]").hidden = !hasBoot;
    $("[data-tab=tests]").hidden = !hasSuite;
  }

  listen() {
    for (const button of $$("[data-tab]")) button.onclick = () => this.go({ tab: String(button.dataset.tab) });
    $("#search").oninput = () => this.search(inputAt("#search").value, 0);
    $("#next").onclick = () => this.search(this.state.search, 1);
    $("#help").onclick = () => /** @type {HTMLDialogElement} */ ($("#keys")).showModal();
    $("#theme").onclick = () => this.go({ theme: otherTheme(), finding: this.state.finding }, "replace");
    $("#reset").onclick = () => this.go({ ...this.first, theme: this.state.theme });
    addEventListener("popstate", () => this.show(this.address.read()));
    // A held arrow key would change the address faster than a browser allows.
    document.onkeyup = () => this.address.write(this.state, true);
    const actions = {
      "[": () => this.timeline.step(-1),
      "]": () => this.timeline.step(1),
      n: () => this.search(this.state.search, 1),
      N: () => this.search(this.state.search, -1),
      Escape: () => this.undo(),
    };
    bindKeys(actions, (key) => this.state.tab === "flame" && this.flamePanel.flame.press(key));
  }

  undo() {
    if (this.state.search) this.go({ search: "" });
    else if (this.state.zoom.length > 0) this.go({ zoom: [], box: [] });
    else this.go({ from: 0, to: Infinity, window: [] });
  }

  /**
   * Chooses the heaviest match, or steps from the chosen one.
   * @param {string} search
   * @param {number} step
   */
  search(search, step) {
    const page = this.pageOf({ ...this.state, search });
    const found = page.matches ? weighMatches(this.model, page.sums, page.matches).found : [];
    const method = found.at(step ? (found.indexOf(this.state.method) + step) % found.length : 0);
    const changes = method === undefined ? {} : this.flamePanel.reveal(page, method);
    this.go({ search, ...changes }, this.state.search && step === 0 ? "replace" : "push");
  }

  /** @param {Page} page */
  showStatus({ model, state, sums, matches }) {
    const noun = model.mode === "samples" ? "sample" : "object";
    const amount = sums.unit === "objects" ? plural(sums.whole, noun) : weightWord(sums.unit, sums.whole);
    $("#selected").textContent = `${amount} in ${selectionWords(model, state)}`;
    $("#selected").dataset.value = String(sums.whole);
    const { found, weight } = matches ? weighMatches(model, sums, matches) : { found: [], weight: 0 };
    const words = found.length > 0 ? `Matched ${costWord(sums.unit, weight, sums.whole)}` : "No method matches";
    $("#matched").textContent = matches && state.tab !== "requests" ? words : "";
    $("#matched").dataset.value = String(weight);
    $("#next").textContent = `Next of ${countWord(found.length)}`;
    $("#next").hidden = found.length < 2 || state.tab === "requests";
    if (inputAt("#search").value !== state.search) inputAt("#search").value = state.search;
    $("#problem").hidden = sums.whole > 0 || model.samples.start.length === 0;
    $("#problem").textContent =
      state.to <= state.from
        ? "The range does not end after it begins. Swap its ends, or widen it."
        : "No sample passes the filters. Leave one out, or press Reset.";
  }

  /** @param {Page} page */
  showTab(page) {
    const { tab } = page.state;
    if ($(`#${tab}`).hidden) $("#tip").hidden = true;
    for (const button of $$("[data-tab]")) button.ariaSelected = String(button.dataset.tab === tab);
    for (const panel of $$("main > section")) panel.hidden = panel.id !== tab;
    if (tab === "flame") return this.flamePanel.show(page);
    $(`#${tab}`).replaceChildren(...PANELS[tab](page));
    this.subject([page.state.request], () => $("#requests").scrollTo(0, 0));
    const [lines, chosen] = [$(`#${tab} .lines`), $(`#${tab} .chosen`)];
    if (chosen) lines.scrollTop = chosen.offsetTop - lines.clientHeight / 3;
  }

  /** @param {State} state */
  show(state) {
    this.state = this.checked(state);
    const page = this.pageOf(this.state);
    setTheme(this.state.theme);
    inputAt("#reset").disabled = this.address.hashOf({ ...this.state, theme: "" }) === "#";
    this.cards([this.state.findings], () => $("#findings").replaceChildren(...findingCards(page)));
    $("#banner").replaceChildren(...findingBanner(page));
    this.filterBar.show(page);
    this.timeline.show(page);
    this.showStatus(page);
    this.showTab(page);
  }
}

startPage(async () => void new Viewer(await loadModel()));
