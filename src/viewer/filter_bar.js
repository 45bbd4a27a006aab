// The controls for states, labels, requests and the unit.
import { $, $$, make, swatch } from "./dom.js";
import { STATE_WORDS, plural } from "./number_format.js";
import { ANY_REQUEST, labelMap } from "./selection.js";
import { entryOf } from "./stack_sums.js";

/** @import { Model } from "./model.js" */
/** @import { Selection } from "./selection.js" */
/** @import { Page } from "./viewer_main.js" */

const LABEL_CHOICES = 1000;

/**
 * The values of each label that samples have.
 * @param {Model} model
 */
export function labelChoices({ labelSets, samples }) {
  /** @type {Map<string, Set<string>>} */
  const choices = new Map();
  const used = new Uint8Array(labelSets.length);
  for (let i = 0; i < samples.labels.length; i++) used[samples.labels[i]] = 1;
  for (const set of labelSets.filter((_, id) => used[id])) {
    set.forEach((value, key) => entryOf(choices, key, () => new Set()).add(value));
  }
  return choices;
}

/**
 * @param {string[]} labels
 * @param {string} key
 * @param {string | undefined} value
 */
export function withLabel(labels, key, value) {
  const others = [...labelMap(labels)].filter(([other]) => other !== key).flat();
  return value === undefined ? others : [...others, key, value];
}

/**
 * @param {Model} model
 * @param {Selection} selection
 */
export function selectionWords(model, { threads, labels, request }) {
  const count = threads.length || model.threads.length;
  const work = [...labelMap(labels).values(), ...(request > 0 ? [model.requests[request - 1].name] : [])];
  if (work.length === 0 && request === ANY_REQUEST) work.push("requests and jobs");
  if (work.length > 0 && threads.length === 0) return work.join(", ");
  return [count === 1 ? model.threads[threads[0] ?? 0].name : plural(count, "thread"), ...work].join(", ");
}

export class FilterBar {
  /** @type {Map<string, HTMLSelectElement>} By the label's key. */
  menus = new Map();

  /** @param {Page} page */
  constructor({ model, now, go }) {
    for (const [state, word] of model.hasStates ? STATE_WORDS.entries() : []) {
      const button = make("button", { title: "Keep only this state" }, swatch(`state-${state}`), word);
      button.onclick = () => {
        const { states } = now();
        go({ states: states.includes(state) ? states.filter((it) => it !== state) : [...states, state] });
      };
      $("#states").append(button);
    }
    for (const [key, set] of labelChoices(model)) {
      const options = [...set].sort().slice(0, LABEL_CHOICES).map((value) => new Option(`${key}: ${value}`, value));
      const menu = make("select", { ariaLabel: key }, new Option(`${key}: any`), ...options);
      menu.onchange = () => go({ labels: withLabel(now().labels, key, menu.selectedIndex ? menu.value : undefined) });
      this.menus.set(key, menu);
      $("#labels").append(menu);
    }
    $("#work").hidden = model.requests.length === 0;
    $("#work").onclick = () => {
      const { request } = now();
      go({ request: request === 0 || (request > 0 && model.requests.length > 1) ? ANY_REQUEST : 0, window: [] });
    };
    $("#units").hidden = !model.samples.objects || model.mode === "samples";
    for (const button of $$("[data-unit]")) button.onclick = () => go({ unit: String(button.dataset.unit) });
  }

  /** @param {Page} page */
  show({ model, state }) {
    $$("#states button").forEach((button, index) => (button.ariaPressed = String(state.states.includes(index))));
    for (const button of $$("[data-unit]")) button.ariaPressed = String(button.dataset.unit === state.unit);
    const chosen = labelMap(state.labels);
    for (const [key, menu] of this.menus) {
      const value = chosen.get(key);
      const index = value === undefined ? 0 : [...menu.options].findIndex((it, at) => at > 0 && it.value === value);
      if (index < 0) menu.add(new Option(`${key}: ${value}`, value));
      menu.selectedIndex = index < 0 ? menu.length - 1 : index;
    }
    const noun = model.requests[state.request - 1]?.key === "job" ? "job" : "request";
    $("#work").textContent = state.request > 0 ? `Only this ${noun}` : "Only requests and jobs";
    $("#work").ariaPressed = String(state.request !== 0);
  }
}
