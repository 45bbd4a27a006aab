// The summary of what is selected: states, holders of the GVL, gems, spans and labels.
import { costColumn, dataTable, numberColumn, placeColumn, textColumn } from "./data_table.js";
import { make } from "./dom.js";
import { labelChoices, withLabel } from "./filter_bar.js";
import { groupsByGem, groupsByLabel, hottestLine, percentile } from "./groups.js";
import { gvlHolders } from "./gvl_holders.js";
import { STATE_WORDS, WAITING, countWord, timeWord } from "./number_format.js";
import { selectedRequests, selectedSpans, spanTotals } from "./selection.js";

/** @import { Column } from "./data_table.js" */
/** @import { Group } from "./groups.js" */
/** @import { Span } from "./model.js" */
/** @import { Page } from "./viewer_main.js" */

const LABEL_TABLES = 8;
const SUITE_SPAN = /^(example|factory|group|file)(:|$)/; // in a test suite, the tables of their labels show these

/** @param {number[]} numbers */
export const sumOf = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** @param {Group} group */
const meanObjects = ({ counted }) => sumOf(counted.map(({ objects }) => objects)) / (counted.length || 1);

/** @param {number} mean */
const meanWord = (mean) => (mean < 0.5 ? "<1" : countWord(mean));

/** @param {Page} page */
function stateTable(page) {
  const { states } = page.sums;
  const rows = [...states.keys()].filter((state) => page.model.hasStates && states[state] > 0);
  return dataTable(page, { id: "by-state", title: "States" }, rows.sort((a, b) => states[b] - states[a]), [
    costColumn("Time", (state) => states[state], "time", sumOf(states)),
    textColumn("State", (state) => STATE_WORDS[state]),
  ]);
}

/** @param {Page} page */
function holderTable(page) {
  const { threads, methods } = page.model;
  const rows = gvlHolders(page.model, page.state);
  const waited = Math.max(page.sums.states[WAITING], sumOf(rows.map(({ time }) => time)));
  const title = `Who held the GVL during the wait of ${timeWord(waited)}`;
  return dataTable(page, { id: "by-holder", title, least: 5 }, rows, [
    costColumn("Time", ({ time }) => time, "time", waited),
    textColumn("Holder", ({ holder }) => threads[holder]?.name ?? "(filtered out)"),
    textColumn("Method", ({ method }) => methods[method]?.name ?? "(other methods)"),
  ]);
}

/** @param {Page} page */
function gemTable(page) {
  const { model, sums } = page;
  const rows = groupsByGem(page);
  /** @type {Column<Group>} */
  const onCpu = costColumn("On a CPU", (it) => it.onCpu, "time", sumOf(rows.map((it) => it.onCpu)));
  return dataTable(page, { id: "by-gem", title: "Whose code ran, with the C that it calls", least: 5 }, rows, [
    costColumn("Total", ({ total }) => total, sums.unit, sums.whole),
    ...(model.mode === "wall" && model.hasStates ? [onCpu] : []),
    textColumn("Code", ({ name }) => name),
    placeColumn(page, "Hottest line", (group) => hottestLine(model, group)),
  ]);
}

/**
 * @param {Page} page
 * @param {Span[]} spans
 */
const spanTable = (page, spans) =>
  dataTable(page, { id: "by-span", title: "Spans" }, spanTotals(spans), [
    numberColumn("Count", ({ count }) => count),
    numberColumn("Total", ({ time }) => time, timeWord),
    numberColumn("Mean", ({ time, count }) => Math.floor(time / count), timeWord),
    textColumn("Name", ({ name }) => name),
    placeColumn(page, "Call site of the longest", ({ longest }) => longest),
  ]);

/**
 * A click on a name selects that value of the label `key`, if there is one.
 * @param {Page} page
 * @param {{id: string, title: string, key?: string}} about
 * @param {{rows: Group[], ofAll: boolean}} groups
 */
export function groupTable(page, { key, ...about }, { rows, ofAll }) {
  const { model, state, sums, go } = page;
  const timed = rows.some(({ lengths }) => lengths.length > 0);
  const ofServer = timed && model.requests.length > 0;
  const whole = ofAll && !ofServer ? sums.whole : sumOf(rows.map(({ total }) => total));
  /** @type {Column<Group>[]} */
  const durations = [
    numberColumn("Count", ({ lengths }) => lengths.length),
    ...Object.entries({ p50: 50, p95: 95, p99: 99, Max: 100 }).map(([title, percent]) =>
      numberColumn(title, (/** @type {Group} */ group) => percentile(group, percent), timeWord),
    ),
    numberColumn("Queries", (it) => it.queries / (it.lengths.length || Infinity), meanWord),
  ];
  const counted = rows.flatMap((group) => group.counted);
  const shared = counted.some((request) => request.counted > 1);
  const objects = numberColumn(shared ? "Objects, with other threads'" : "Objects", meanObjects);
  const select = (/** @type {Group} */ { name }) => go({ labels: withLabel(state.labels, String(key), name) });
  return dataTable(page, about, rows, [
    costColumn("Total", ({ total }) => total, sums.unit, whole),
    textColumn("Name", ({ name }) => name, key ? select : undefined),
    ...(timed ? durations : []),
    ...(counted.length > 0 ? [objects] : []),
    placeColumn(page, "Hottest line", (group) => hottestLine(model, group)),
  ]);
}

/** @param {Page} page */
export function summaryPanel(page) {
  const { model, state } = page;
  const spans = selectedSpans(model, state);
  const requests = selectedRequests(model, state, spans);
  const named = new Set(model.requests.map(({ key }) => key));
  const keys = [...labelChoices(model).keys()].filter((key) => !named.has(key)).slice(0, LABEL_TABLES);
  const suite = spans.some(({ name, labels }) => name === `example: ${model.labelSets[labels].get("example")}`);
  const smallPrint = make("p", { className: "faint prose" }, model.smallPrint);
  return [
    ...stateTable(page),
    ...holderTable(page),
    ...gemTable(page),
    ...spanTable(page, suite ? spans.filter(({ name }) => !SUITE_SPAN.test(name)) : spans),
    ...keys.flatMap((key, index) =>
      groupTable(page, { id: `by-label-${index}`, title: `By ${key}`, key }, groupsByLabel(page, key, requests, spans)),
    ),
    make("div", { className: "block" }, make("h2", {}, "About this recording"), smallPrint),
  ];
}
