// Shows what was read from a pasted list, and what was not, above the buttons that act on it.

/** @import { Terms } from "./pasted.js" */
/** @import { Row, Table, Unread } from "./table.js" */
import { fill, find, html } from "./dom.js";
import { counted, number, prose } from "./format.js";

const ROWS = 4;
const MAX_COLUMNS = 50;
const MAX_LINES = 200;
const MAX_TEXT = 160;

/** @type {Terms | undefined} */
let shown;

/**
 * @param {Terms} terms
 * @returns {void}
 */
export function showPreview(terms) {
  if (terms === shown) return;
  shown = terms;
  const { table, column } = terms;
  find("pasted", HTMLElement).hidden = !terms.isList && terms.choices.length === 0;
  find("separator", HTMLElement).hidden = !table;
  find("preview", HTMLElement).hidden = !table || table.columns.length < 2;
  fill("read", ...(table ? [describe(table)] : []));
  fill("preview", ...(table ? [grid(table, column)] : []));
  const lines = oddLines(terms).map(({ line, why, text }) =>
    html("li", {}, `Line ${number(line)} ${why}: `, html("code", { dir: "auto" }, short(text))),
  );
  const more = lines.length > MAX_LINES ? [html("li", {}, `And ${number(lines.length - MAX_LINES)} more.`)] : [];
  fill("odd-lines", ...lines.slice(0, MAX_LINES), ...more);
}

/**
 * @param {Terms} terms
 * @returns {Unread[]} The lines that could name an operation without its being matched.
 */
export function oddLines({ table, column }) {
  if (!table) return [];
  const remarks = table.rows.flatMap(({ line, text, cells }) => {
    // Two stray quotes make a valid cell of all the lines between them.
    const count = text.split("\n").length;
    if (count > 1) return [{ line, text, why: `starts a quoted cell that makes one row of ${number(count)} lines` }];
    return column === undefined || cells[column] ? [] : [{ line, text, why: "has nothing in this column" }];
  });
  const unread = table.unread.map((it) => ({ ...it, why: `was not read, as it ${it.why}` }));
  return [...unread, ...remarks].sort((a, b) => a.line - b.line);
}

/**
 * @param {Table} table
 * @returns {string}
 */
function describe({ rows, columns, separator, rivals, unread }) {
  const size = `Read ${counted(rows.length, "row")} of ${counted(columns.length, "column")}`;
  const rival = rivals.length ? ` It could also be split at ${rivals.join(" or ")}, so check the columns.` : "";
  const rest = unread.length ? `${counted(unread.length, "line")} could not be read.` : "Every line was read.";
  return `${size}${separator ? `, split at ${separator}` : ""}.${rival} ${rest}`;
}

/**
 * @param {Table} table
 * @param {number | undefined} chosen
 * @returns {HTMLElement}
 */
function grid({ rows, columns }, chosen) {
  const cells = (/** @type {"th" | "td"} */ tag, /** @type {(place: number) => string} */ textOf) =>
    columns.slice(0, MAX_COLUMNS).map((place) => html(tag, { class: place === chosen ? "chosen" : "" }, html("bdi", {}, textOf(place))));
  const row = (/** @type {Row} */ it) =>
    html("tr", {}, html("td", { class: "muted" }, number(it.line)), ...cells("td", (place) => short(it.cells[place] ?? "")));
  const head = html("tr", {}, html("th", {}, "Line"), ...cells("th", (place) => `Column ${place + 1}`));
  const gap = html("tr", {}, html("td", { class: "muted" }, "…"));
  const body = rows.length > ROWS + 1 ? [...rows.slice(0, ROWS - 1).map(row), gap, ...rows.slice(-1).map(row)] : rows.map(row);
  return html("table", {}, html("thead", {}, head), html("tbody", {}, ...body));
}

/**
 * @param {string} text
 * @returns {string}
 */
function short(text) {
  return prose(text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}…` : text).replaceAll("\n", " ↵ ");
}
