// The routes and jobs, their requests, and one request's waterfall.
import { dataTable, numberColumn, textColumn } from "./data_table.js";
import { faint, link, make } from "./dom.js";
import { groupsByEntry, groupsByLabel } from "./groups.js";
import { matchNames } from "./method_search.js";
import { timeWord } from "./number_format.js";
import { ANY_REQUEST, selectedRequests, selectedSpans } from "./selection.js";
import { groupTable } from "./summary_panel.js";
import { waterfall } from "./waterfall.js";

/** @import { Request } from "./model.js" */
/** @import { Page } from "./viewer_main.js" */

/** @param {Request} request */
const statusWord = ({ status, whole }) => [whole ? "" : "not wholly in this time", status].filter(Boolean).join(", ");

/** @param {Request} request */
export const requestWords = (request) =>
  [request.name || "(unnamed)", timeWord(request.length), statusWord(request), request.id].filter(Boolean);

/**
 * The state that shows all of one request, and nothing else.
 * @param {Request} request
 */
export function requestState({ number }) {
  const unfiltered = { threads: [], states: [], labels: [], from: 0, to: Infinity, window: [] };
  return { ...unfiltered, tab: "requests", request: number };
}

/** @param {Page} page */
function oneRequest(page) {
  const { model, state, go } = page;
  const request = model.requests[state.request - 1];
  const [name, ...details] = requestWords(request);
  const back = link("All requests and jobs", () => go({ request: ANY_REQUEST, window: [] }));
  const table = waterfall(page, request, selectedSpans(model, state));
  return [
    make("h2", {}, name, faint(`  ${details.join("  ·  ")}  `), model.requests.length > 1 ? back : ""),
    ...(table.length > 0 ? table : [faint("It has no span here. The flame graph shows its time.")]),
  ];
}

/** @param {Page} page */
export function requestPanel(page) {
  const { model, state, go } = page;
  if (state.request > 0) return oneRequest(page);
  if (model.byEntry) {
    return groupTable(page, { id: "by-entry", title: "By the app's outermost method" }, groupsByEntry(page));
  }
  const spans = selectedSpans(model, state);
  const requests = selectedRequests(model, state, spans);
  const keys = ["route", "job"].filter((key) => model.requests.some((request) => request.key === key));
  const matches = state.search && matchNames(requests.map((it) => `${it.name} ${it.status} ${it.id}`), state.search);
  const rows = requests.filter((_, index) => !matches || matches[index]).sort((a, b) => b.length - a.length);
  return [
    ...keys.flatMap((key) =>
      groupTable(page, { id: `by-${key}`, title: `By ${key}`, key }, groupsByLabel(page, key, requests, spans)),
    ),
    ...dataTable(page, { id: "by-request", title: "Requests and jobs: open one for its waterfall", least: 25 }, rows, [
      numberColumn("Time", ({ length }) => length, timeWord),
      numberColumn("At", ({ start }) => start, timeWord),
      textColumn("Name", ({ name }) => name || "(unnamed)", (it) => go(requestState(it))),
      textColumn("Status", statusWord),
      textColumn("Id", ({ id }) => id),
    ]),
  ];
}
