// Helpers for the tables that the page has from the JSON report, and that the visitor's filters do not narrow.
import { placeLink } from "./data_table.js";
import { faint, make, warning } from "./dom.js";
import { byThreadAlone } from "./selection.js";

/** @import { Column } from "./data_table.js" */
/** @import { Model } from "./model.js" */
/** @import { Page } from "./viewer_main.js" */

/** @typedef {{function: ?string, file: ?string, line: ?number}} ReportPlace */

/** @param {number} seconds */
export const nanoseconds = (seconds) => Math.round(seconds * 1e9);

/**
 * A weight of the JSON report, which is seconds or objects, in the page's terms.
 * @param {Model} model
 * @param {number} weight
 */
export const reportWeight = ({ samples }, weight) => (samples.objects ? weight : nanoseconds(weight));

/**
 * Says so if the selection is narrower than the tables. They never were about the threads that a page opens on.
 * @param {Page} page
 * @param {string} subject
 */
export function unfilteredNote({ state, first }, subject) {
  const opening = String(state.threads) === String(first.threads) || state.threads.length === 0;
  const whole = opening && byThreadAlone({ ...state, request: state.request === first.request ? 0 : state.request });
  const words = `The filters above do not narrow ${subject}. For that, give them to rblens view.`;
  return whole ? [] : [warning(words)];
}

/**
 * Blocks share a name, so it is the last method that begins by the line.
 * @param {Model} model
 * @param {ReportPlace} place
 */
function methodAt({ methods, files }, place) {
  let found = -1;
  methods.forEach(({ name, file, line }, id) => {
    if (name !== place.function || !(file < 0 ? !place.file : place.file?.endsWith(files[file].path))) return;
    if (found < 0 || (line <= (place.line ?? 0) && line > methods[found].line)) found = id;
  });
  return found;
}

/**
 * @template {ReportPlace} Row
 * @param {Page} page
 * @param {string} title
 * @returns {Column<Row>}
 */
export const reportPlaceColumn = (page, title) => ({
  title,
  value: (row) => row.function ?? "",
  cell(row) {
    const method = methodAt(page.model, row);
    const words = [row.function ?? "", faint(row.file ? ` ${row.file}:${row.line}` : "")];
    const linked = placeLink(page, { method, line: row.line ?? 0 });
    return make("td", { className: "place" }, ...(method < 0 ? words : linked));
  },
});
