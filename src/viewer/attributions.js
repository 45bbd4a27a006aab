// What the sums of a boot and of a test suite share. src/export/html_attributions.c has classified each sample and span.
import { IDLE } from "./number_format.js";
import { entryOf } from "./stack_sums.js";

/** @import { Place, Span } from "./model.js" */
/** @import { Selection } from "./selection.js" */
/** @import { Page } from "./viewer_main.js" */

/**
 * @typedef {object} Attribution
 * @property {number} load Its number, from 1; or 0.
 * @property {number} stackLoad That of a wait, by its stack alone.
 * @property {string} gem
 * @property {boolean} later It is outside that gem's `require`.
 * @property {boolean} call A `require` is finding or compiling a file.
 * @property {number} initializer
 * @property {string} phase
 * @property {string} setupPhase The innermost but for "factories".
 * @property {number} setup The method of a hook or a `let`.
 * @property {string} waitKind
 * @property {string} waitMethod
 * @property {Place} [appLine]
 * @property {Place} [bootWait]
 * @property {Place} [suiteWait]
 */

/** @typedef {{place: Place, name: string, time: number, spanTime: number, calls: number, longest: number}} WaitSite */

/**
 * The selection, but for the threads and the requests that the page opens on: the report's tables of a boot, a suite
 * and a peak are about all of them too.
 * @param {Page} page
 * @returns {Selection}
 */
export const chosenFilters = ({ state, first }) => ({
  ...state,
  threads: String(state.threads) === String(first.threads) ? [] : state.threads,
  request: state.request === first.request ? 0 : state.request,
});

/** @param {Place} place */
export const placeKey = ({ method, line }) => `${method}:${line}`;

export class LineWeights {
  /** @type {Map<string, Place & {weight: number}>} */
  lines = new Map();

  /**
   * @param {Place | undefined} place
   * @param {number} weight
   */
  add(place, weight) {
    if (place) entryOf(this.lines, placeKey(place), () => ({ ...place, weight: 0 })).weight += weight;
  }

  /** @returns {Place} */
  heaviest() {
    return [...this.lines.values()].reduce((a, b) => (b.weight > a.weight ? b : a), { method: -1, line: 0, weight: 0 });
  }
}

/** Waits by their kind and line, as src/analysis/wait_sites.c has them. */
export class WaitSites {
  /** @type {Map<string, WaitSite>} */
  sites = new Map();

  /**
   * @param {string} kind
   * @param {Place} place
   */
  siteAt(kind, place) {
    const first = () => ({ place, name: "", time: 0, spanTime: 0, calls: 0, longest: 0 });
    return entryOf(this.sites, `${kind}:${placeKey(place)}`, first);
  }

  /**
   * @param {Attribution} attribution
   * @param {Place | undefined} place
   * @param {number} state
   * @param {number} length
   */
  addSample({ waitKind, waitMethod }, place, state, length) {
    if (!place || state !== IDLE) return;
    const site = this.siteAt(waitKind, place);
    site.time += length;
    if (site.calls === 0 && length > site.longest) site.name = waitMethod;
    site.longest = Math.max(site.longest, length);
  }

  /**
   * @param {Span} span
   * @param {Place | undefined} place
   */
  addSpan({ name, length }, place) {
    if (!place) return;
    const site = this.siteAt("network", place);
    if (site.calls++ === 0) site.name = name;
    site.spanTime += length;
  }

  rows() {
    const rows = [...this.sites.values()].map((site) => ({ ...site, time: Math.max(site.time, site.spanTime) }));
    return rows.sort((a, b) => b.time - a.time);
  }
}
