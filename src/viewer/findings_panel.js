// The findings' cards, and the view that shows each.
import { placeState } from "./data_table.js";
import { $, faint, link, make } from "./dom.js";
import { COLLECTING, RUNNING, plural } from "./number_format.js";

/** @import { Finding, Model } from "./model.js" */
/** @import { Page, State } from "./viewer_main.js" */

const FIRST_CARDS = 3;

/** @type {Record<string, string>} The tab that has the figures of a kind of finding. */
const KIND_TABS = { rss_growth: "memory", memory_spike: "memory", slow_boot: "boot", slow_tests: "tests" };

/**
 * What the finding is about. Its place is in the thread that held the GVL, and not in the one that waited for it.
 * @param {Model} model
 * @param {Finding} finding
 * @returns {Partial<State>}
 */
function selectionOf({ requests, samples }, { kind, thread, holder, group }) {
  if (kind === "gvl_contention") {
    return { threads: holder < 0 ? [] : [holder], states: [RUNNING, COLLECTING], request: 0 };
  }
  if (kind in KIND_TABS) return { threads: [], request: 0 };
  const key = requests.find(({ name }) => name === group)?.key;
  if (group && key) return { labels: [key, group] };
  return thread < 0 || samples.objects ? {} : { threads: [thread], request: 0 };
}

/**
 * @param {Page} page
 * @param {Finding} finding
 * @param {number} index
 */
function card(page, finding, index) {
  const { model, first, go } = page;
  const { title, statement, path, step, source, place, entry } = finding;
  const show = (/** @type {string} */ words, /** @type {Partial<State>} */ where) =>
    link(words, () => {
      const { theme, findings } = page.now();
      go({ ...first, theme, findings, ...selectionOf(model, finding), ...where, finding: index });
      $("nav").scrollIntoView();
    });
  const links = make("p", { className: "links" });
  if (place.method >= 0) links.append(show("Show me", placeState(page, place)));
  const tab = KIND_TABS[finding.kind];
  if (tab) links.append(show(place.method < 0 ? "Show me" : "The tables", { tab }));
  if (entry.method >= 0 && (entry.method !== place.method || entry.line !== place.line)) {
    links.append(show("The app's line", placeState(page, entry)));
  }
  const next = step && make("span", { className: "step" }, ` ${step}`);
  const words = make("p", {}, statement, path && faint(` ${path}`), next);
  return make("article", {}, make("h2", {}, title), words, source && make("code", {}, source), links);
}

/** @param {Page} page */
export function findingCards(page) {
  const { model, state, go } = page;
  const rest = model.findings.length - FIRST_CARDS;
  const shown = state.findings ? model.findings : model.findings.slice(0, FIRST_CARDS);
  const words = state.findings ? "Show fewer findings" : `Show ${plural(rest, "lesser finding")}`;
  const more = link(words, () => go({ findings: !state.findings }));
  const cards = make("div", {}, ...shown.map((finding, index) => card(page, finding, index)));
  return shown.length > 0 ? [cards, rest > 0 ? more : ""] : [];
}

/**
 * The statement of the finding that led to this view, with its figures.
 * @param {Page} page
 */
export function findingBanner({ model, state }) {
  const finding = model.findings[state.finding];
  return finding ? [make("b", {}, `${finding.title}: `), finding.statement] : [];
}
