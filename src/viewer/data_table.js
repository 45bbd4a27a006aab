// A table that sorts by any column, and shows more rows on request. Both choices are part of the page's state.
import { $, clamped, costCell, faint, link, make } from "./dom.js";
import { costWord, countWord, placeWord } from "./number_format.js";

/** @import { Place } from "./model.js" */
/** @import { Unit } from "./number_format.js" */
/** @import { Page } from "./viewer_main.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => number | string} value It sorts the rows. Numbers fall at first, and texts rise.
 * @property {(row: Row) => HTMLTableCellElement} cell
 */

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number} value
 * @param {(value: number) => string} word
 * @returns {Column<Row>}
 */
export function numberColumn(title, value, word = countWord) {
  const cell = (/** @type {Row} */ row) => {
    const element = make("td", { className: "number" }, value(row) ? word(value(row)) : "-");
    element.dataset.value = String(value(row));
    return element;
  };
  return { title, value, cell };
}

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number} value
 * @param {Unit} unit
 * @param {number} whole
 * @returns {Column<Row>}
 */
export const costColumn = (title, value, unit, whole) => ({
  title,
  value,
  cell: (row) => costCell(costWord(unit, value(row), whole), value(row), whole),
});

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => string} value
 * @param {(row: Row) => void} [open]
 * @returns {Column<Row>}
 */
export const textColumn = (title, value, open) => ({
  title,
  value,
  cell: (row) => make("td", {}, open ? link(value(row), () => open(row)) : clamped(value(row))),
});

/**
 * A link to the source at a line, or to the callers of a method that has none.
 * @param {Page} page
 * @param {Place} place
 */
export function placeLink(page, place) {
  if (place.method < 0) return [];
  const where = placeWord(page.model, place.method, place.line);
  const button = link(page.model.methods[place.method].name, () => page.go(placeState(page, place)));
  return where ? [button, faint(` ${where}`)] : [button];
}

/**
 * @param {Page} page
 * @param {Place} place
 */
export const placeState = ({ model }, { method, line }) =>
  model.methods[method].file < 0 ? callsState("callers", method) : { tab: "source", method, line };

/**
 * @param {string} view
 * @param {number} method
 */
export const callsState = (view, method) => ({ tab: "flame", view, root: method, method, zoom: [], box: [] });

/**
 * @template Row
 * @param {Page} page
 * @param {string} title
 * @param {(row: Row) => Place} placeOf
 * @returns {Column<Row>}
 */
export const placeColumn = (page, title, placeOf) => ({
  title,
  value: (row) => page.model.methods[placeOf(row).method]?.name ?? "",
  cell: (row) => make("td", { className: "place" }, ...placeLink(page, placeOf(row))),
});

/**
 * A table's entry in `state.tables` is "ID COLUMN DIRECTION LIMIT".
 * @param {Page} page
 * @param {string} id
 * @param {number} least
 */
function tableSettings({ state, go }, id, least) {
  const own = state.tables.find((entry) => entry.split(" ")[0] === id);
  const [, column = "", direction = "", limit = ""] = own?.split(" ") ?? [];
  const settings = { column: parseInt(column), direction, limit: Math.max(Number(limit) || 0, least) };
  const change = (/** @type {Partial<typeof settings>} */ changes) => {
    const entry = [id, ...Object.values({ ...settings, ...changes })].join(" ");
    go({ tables: [...state.tables.filter((other) => other !== own), entry], finding: state.finding });
  };
  return { ...settings, change };
}

/**
 * Gives nothing if there are no rows. They are in the order given until a column is chosen.
 * @template Row
 * @param {Page} page
 * @param {{id: string, title?: string, least?: number, rank?: (row: NoInfer<Row>) => number}} about `least` rows are
 * shown at first: with `rank` the heaviest, as suits a tree, and else the first.
 * @param {Row[]} rows
 * @param {Column<NoInfer<Row>>[]} columns
 */
export function dataTable(page, { id, title, least = 12, rank }, rows, columns) {
  if (rows.length === 0) return [];
  const { column, direction, limit, change } = tableSettings(page, id, least);
  const sign = direction === "ascending" ? 1 : -1;
  const keyed = rows.map((row) => ({ row, key: columns[column]?.value(row) ?? 0 }));
  keyed.sort((a, b) => sign * (Number(a.key > b.key) - Number(a.key < b.key)));
  const headings = columns.map(({ title, value }, index) => {
    const numeric = typeof value(rows[0]) === "number";
    const sort = () => {
      change({ column: index, direction: (index === column ? sign < 0 : !numeric) ? "ascending" : "descending" });
      $(`#${id} [aria-sort] button`).focus();
    };
    const ariaSort = index !== column ? null : sign > 0 ? "ascending" : "descending";
    return make("th", { className: numeric ? "number" : "", ariaSort }, title && link(title, sort));
  });
  const ranked = rank && !columns[column] ? [...keyed].sort((a, b) => rank(b.row) - rank(a.row)) : keyed;
  const shown = new Set(ranked.slice(0, limit));
  const body = make("tbody");
  for (const { row } of keyed.filter((it) => shown.has(it))) {
    body.append(make("tr", {}, ...columns.map(({ cell }) => cell(row))));
  }
  const table = make("table", {}, make("thead", {}, make("tr", {}, ...headings)), body);
  const more = link(`Show more of the ${countWord(rows.length)}`, () => change({ limit: limit * 4 }));
  more.hidden = rows.length <= limit;
  return [make("div", { id, className: "block" }, title ? make("h2", {}, title) : "", table, more)];
}
