// Ties the viewer's parts to one selection, and to the keyboard.
import { $, $$, inputAt, make, swatch } from "./dom.js";
import { Flame } from "./flame_canvas.js";
import { Methods } from "./method_table.js";
import { loadModel } from "./model.js";
import { matchedWeight, weigh } from "./selection.js";
import { showSource } from "./source_view.js";
import { showFindings, showSummary } from "./summary_panel.js";
import { Timeline } from "./timeline_panel.js";
import { STATE_WORDS, costWord, countWord, shareWord, timeWord, weightWord } from "./number_format.js";

/** @import { Model } from "./model.js" */
/** @import { Selection } from "./selection.js" */
/** @import { View } from "./call_tree.js" */

const LABEL_CHOICES = 1000;

class Viewer {
  tab = "flame";
  /** @type {View} */
  view = "down";
  /** @type {?boolean[]} By method, while there is a search. */
  matches = null;

  /** @param {Model} model */
  constructor(model) {
    this.model = model;
    const threads = new Set(model.threads.length > 0 ? [model.focus] : []);
    /** @type {Selection} */
    this.selection = { threads, states: new Set(), labels: new Map(), from: 0, to: Infinity };
    this.sums = weigh(model, this.selection);
    const selfWithSource = this.sums.methodSelf.map((weight, id) => (model.methods[id].file < 0 ? 0 : weight));
    /** The method whose source, callers and callees are shown. */
    this.method = selfWithSource.indexOf(selfWithSource.reduce((a, b) => Math.max(a, b), 0));
    this.flame = new Flame(model, this.sums, (method) => (this.method = method));
    this.methods = new Methods(model, (method, where) => this.open(method, where));
    this.timeline = new Timeline(model, this.selection, () => this.update());
    showFindings(model, (method) => this.reveal(method));
    this.addHeading();
    this.addFilters();
    this.listen();
    this.showTab("flame");
    this.update();
  }

  addHeading() {
    const { title, ruby, weightName, samples, threads, timed } = this.model;
    const count = `${countWord(threads.length)} thread${threads.length === 1 ? "" : "s"}`;
    const details = [timed && timeWord(samples.last - samples.first), weightName, count, ruby && `Ruby ${ruby}`];
    $("#title").textContent = title;
    $("#subtitle").textContent = details.filter(Boolean).join("  ·  ");
  }

  addFilters() {
    const { states, labels } = this.selection;
    for (const [state, word] of this.model.hasStates ? STATE_WORDS.entries() : []) {
      const button = make("button", { title: "Keep only this state" }, swatch(`state-${state}`), word);
      button.ariaPressed = "false";
      button.onclick = () => {
        if (!states.delete(state)) states.add(state);
        button.ariaPressed = String(states.has(state));
        this.update();
      };
      $("#states").append(button);
    }
    /** @type {Map<string, Set<string>>} */
    const choices = new Map();
    for (const set of new Set(this.model.samples.labels)) {
      this.model.labelSets[set].forEach((value, key) => choices.set(key, (choices.get(key) ?? new Set()).add(value)));
    }
    for (const [key, set] of choices) {
      const values = [...set].sort().slice(0, LABEL_CHOICES);
      const options = ["any", ...values].map((value) => new Option(`${key}: ${value}`));
      const menu = make("select", { ariaLabel: key }, ...options);
      menu.onchange = () => {
        if (menu.selectedIndex > 0) labels.set(key, values[menu.selectedIndex - 1]);
        else labels.delete(key);
        this.update();
      };
      $("#labels").append(menu);
    }
  }

  listen() {
    for (const button of $$("[data-tab]")) button.onclick = () => this.showTab(String(button.dataset.tab));
    for (const it of $$("[data-view]")) it.onclick = () => this.showView(/** @type {View} */ (it.dataset.view));
    $("#search").oninput = () => this.search();
    $("#help").onclick = () => /** @type {HTMLDialogElement} */ ($("#keys")).showModal();
    $("#theme").onclick = () => {
      const { dataset } = document.documentElement;
      dataset.theme = dataset.theme === "dark" ? "light" : "dark";
      this.redraw();
    };
    new ResizeObserver(() => this.redraw()).observe($("main"));
    document.onkeydown = (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && this.press(event)) event.preventDefault();
    };
  }

  /** @param {KeyboardEvent} event Returns whether it was ours. */
  press({ key, target }) {
    if (!(target instanceof HTMLElement) || $("#keys").hasAttribute("open")) return false;
    const typing = target.matches("input, select");
    if (typing && key !== "Escape" && !(key === "Enter" && target.id === "search")) return false;
    if (typing) target.blur();
    if (typing && key === "Enter") return true;
    if (this.tab === "flame" && !(key === "Enter" && target.matches("button")) && this.flame.press(key)) {
      $("#boxes").focus({ preventScroll: true });
      return true;
    }
    /** @type {Record<string, () => void>} */
    const actions = {
      "/": () => inputAt("#search").select(),
      "[": () => this.timeline.step(-1),
      "]": () => this.timeline.step(1),
      Escape: () => this.undo(),
    };
    const buttons = { "?": "#help", t: "#theme", a: "#every", z: "#magnify" };
    for (const [key, id] of Object.entries(buttons)) actions[key] = () => $(id).click();
    $$("[data-tab]").forEach((button, index) => (actions[index + 1] = () => button.click()));
    $$("[data-view]").forEach((button, index) => (actions["dice"[index]] = () => button.click()));
    if (!Object.hasOwn(actions, key)) return false;
    actions[key]();
    return true;
  }

  undo() {
    if (this.matches) {
      inputAt("#search").value = "";
      this.search();
    } else if (this.flame.zoomed.parent) {
      this.flame.zoom(this.flame.tree.root);
    } else {
      this.timeline.reset();
    }
  }

  /**
   * Opens a method. If the selection has no sample of it, first selects the thread in which it weighs most.
   * @param {number} method
   */
  reveal(method) {
    const { samples, stacks, threads, methods } = this.model;
    const within = new Uint8Array(stacks.count);
    for (let id = 1; id < stacks.count; id++) within[id] = stacks.method[id] === method ? 1 : within[stacks.parent[id]];
    const weights = threads.map(({ first, end }) =>
      samples.weight.subarray(first, end).reduce((sum, own, i) => sum + own * within[samples.stack[first + i]], 0),
    );
    if (this.sums.methodTotal[method] === 0) {
      this.timeline.choose([weights.indexOf(weights.reduce((a, b) => Math.max(a, b)))]);
    }
    this.open(method, methods[method].file < 0 ? "callers" : "source");
  }

  /** @type {import("./method_table.js").Opener} */
  open(method, where) {
    this.method = method;
    if (where === "source") this.showTab(where);
    else this.showView(where);
  }

  /** @param {View} view */
  showView(view) {
    if (this.method < 0 && view.startsWith("call")) return;
    this.view = view;
    this.flame.show(this.sums, view, this.method);
    this.showTab("flame");
  }

  /** @param {string} tab */
  showTab(tab) {
    this.tab = tab;
    for (const button of $$("[data-tab]")) button.ariaSelected = String(button.dataset.tab === tab);
    for (const button of $$("[data-view]")) button.ariaPressed = String(button.dataset.view === this.view);
    for (const panel of $$("main > section")) panel.hidden = panel.id !== tab;
    $("#tip").hidden = true;
    this.fillTab();
  }

  fillTab() {
    if (this.tab === "flame") this.flame.layOut();
    if (this.tab === "methods") this.methods.show(this.sums, this.matches);
    if (this.tab === "source") showSource(this.model, this.sums, this.method);
    if (this.tab === "summary") showSummary(this.model, this.selection, this.sums);
  }

  redraw() {
    this.timeline.draw();
    this.flame.layOut();
  }

  search() {
    const { model, sums } = this;
    const words = inputAt("#search").value.toLowerCase();
    this.matches = words ? model.methods.map((each) => each.name.toLowerCase().includes(words)) : null;
    this.flame.matches = this.matches;
    const weight = this.matches ? matchedWeight(model, sums, this.matches) : 0;
    $("#matched").textContent = words ? `Matched ${costWord(model, weight, sums.whole)}` : "";
    $("#matched").dataset.value = String(weight);
    this.fillTab();
  }

  showLegend() {
    const { model, sums } = this;
    const weights = model.categories.map(() => 0);
    model.methods.forEach((method, id) => (weights[method.category] += sums.methodSelf[id]));
    const entries = model.categories.map((name, id) =>
      make("span", { hidden: !weights[id] }, swatch(`category-${id}`), `${name} ${shareWord(weights[id], sums.whole)}`),
    );
    $("#legend").replaceChildren(...entries);
  }

  /** After any change of the selection. */
  update() {
    const { model, selection, flame } = this;
    this.sums = weigh(model, selection);
    const [first, second] = selection.threads;
    const who = second === undefined ? model.threads[first]?.name : `${countWord(selection.threads.size)} threads`;
    const unit = model.objects ? " objects" : "";
    $("#selected").textContent = `${weightWord(model, this.sums.whole)}${unit} in ${who ?? "no thread"}`;
    $("#selected").dataset.value = String(this.sums.whole);
    this.showLegend();
    this.timeline.draw();
    flame.show(this.sums, this.view, flame.tree.root.method);
    this.search();
  }
}

document.documentElement.dataset.theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
loadModel().then(
  (model) => {
    new Viewer(model);
    document.body.dataset.ready = "";
  },
  (error) => {
    const hint = "Export it again, or open it in a newer browser.";
    $("#warnings").append(make("p", { className: "warning" }, `This page cannot be read (${error}). ${hint}`));
  },
);
