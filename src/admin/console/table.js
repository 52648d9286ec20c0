// Finds the table in pasted text. Every line that is not blank ends up either in a row or among those not read.

/** @typedef {{line: number, text: string, cells: string[], fault: string}} Row */
/** @typedef {{line: number, text: string, why: string}} Unread */

/**
 * @typedef {object} Table
 * @property {string} separator One of `SEPARATORS`, or nothing if it has one column
 * @property {string[]} rivals Other separators that would fit as many rows
 * @property {number[]} columns The places that are filled in some row
 * @property {Row[]} rows
 * @property {Unread[]} unread
 */

/** In order of preference, since a comma may be a decimal point. */
export const SEPARATORS = new Map([["tabs", "\t"], ["semicolons", ";"], ["bars", "|"], ["commas", ","]]);
const NO_SEPARATOR = "\x1f";
const SAMPLE_LINES = 100;
/** Each costs a pass over the remaining text. */
const MAX_BROKEN = 100;

/**
 * @param {string} pasted Its lines end in LF, as a text area's do.
 * @param {string} chosen One of `SEPARATORS`, or nothing
 * @returns {Table}
 */
export function readTable(pasted, chosen) {
  const text = pasted.replaceAll("\ufeff", "");
  const [separator = "", ...rivals] = chosen ? [chosen] : fitting(text.split("\n", SAMPLE_LINES).join("\n"));
  const all = separator ? parse(text, separator) : parseColumn(text);
  const { width, first } = shapeOf(all);
  /** @type {Table} */
  const table = { separator, rivals, columns: [], rows: [], unread: [] };
  // A spreadsheet pads a title to the table's width.
  const start = Math.max(first, all.findIndex(({ cells }) => cells.length >= width && filled(cells) > 1));
  all.forEach((row, place) => {
    const isUneven = row.cells.length < width || row.cells.slice(width).some(Boolean);
    let why = row.fault;
    if (place < start) why ||= "is above the table";
    if (isUneven) why ||= `has ${row.cells.length} ${row.cells.length === 1 ? "cell" : "cells"}, and not ${width}`;
    if (why) table.unread.push({ line: row.line, text: row.text, why });
    else table.rows.push(row);
  });
  table.columns = [...Array(width).keys()].filter((place) => table.rows.some(({ cells }) => cells[place]));
  return table;
}

/**
 * @param {string} line
 * @returns {string[]} Its values, if it is a list.
 */
export function readLine(line) {
  const readings = [...SEPARATORS.keys()].map((separator) => parse(line, separator)[0]?.cells ?? []);
  return (readings.find((cells) => cells.length > 1) ?? readings[0] ?? []).filter(Boolean);
}

/**
 * @param {string} sample
 * @returns {string[]} The separators that give the most rows one width, the likeliest first.
 */
function fitting(sample) {
  const fits = [...SEPARATORS.keys()].map((separator) => {
    const rows = parse(sample, separator);
    const { width, count, first } = shapeOf(rows);
    // A mark that is in only a few lines is a part of their values.
    const isTable = width > 1 && count > 1 && count * 2 >= rows.length - first;
    return { separator, count: isTable ? count : 0, width: separator === "tabs" ? Infinity : width };
  });
  const most = Math.max(1, ...fits.map(({ count }) => count));
  return fits.filter(({ count }) => count === most).sort((a, b) => b.width - a.width).map(({ separator }) => separator);
}

/**
 * @param {Row[]} rows
 * @returns {{width: number, count: number, first: number}} The commonest width above one, and the rows that have it.
 */
function shapeOf(rows) {
  /** @type {Map<number, {width: number, count: number, first: number}>} */
  const shapes = new Map();
  rows.forEach(({ cells: { length: width } }, place) => {
    const { count = 0, first = place } = shapes.get(width) ?? {};
    if (width > 1) shapes.set(width, { width, count: count + 1, first });
  });
  return [...shapes.values()].sort((a, b) => b.count - a.count)[0] ?? { width: 1, count: rows.length, first: 0 };
}

/**
 * @param {string} text
 * @returns {Row[]} One value each, without the comma that follows it in a list copied from code.
 */
function parseColumn(text) {
  return parse(text.replace(/, *$/gm, ""), "");
}

/**
 * A stray quote would swallow the lines after it, so its own line is set aside and reading goes on from the next.
 * @param {string} text
 * @param {string} separator
 * @returns {Row[]}
 */
function parse(text, separator) {
  /** @type {Row[]} */
  const rows = [];
  let [rest, line] = [text, 1];
  for (let broken = 0; rest && broken < MAX_BROKEN; broken++) {
    let start = 0;
    Papa.parse(rest, {
      delimiter: SEPARATORS.get(separator) ?? NO_SEPARATOR,
      newline: "\n",
      fastMode: false,
      step({ data, errors, meta }, parser) {
        const isBroken = errors.length > 0;
        const end = isBroken ? rest.indexOf("\n", start) + 1 || rest.length : meta.cursor;
        const [own, cells] = [rest.slice(start, end).replace(/\n$/, ""), isBroken ? [] : data.map(tidy)];
        if (isBroken || filled(cells)) rows.push({ line, text: own, cells, fault: isBroken ? "has a stray quote" : "" });
        [start, line] = [end, line + own.split("\n").length];
        if (isBroken) parser.abort();
      },
    });
    rest = rest.slice(start);
  }
  rest.split("\n").forEach((own, place) => {
    if (own.trim()) rows.push({ line: line + place, text: own, cells: [], fault: "follows too many stray quotes" });
  });
  return rows;
}

/**
 * Exports, the console's among them, keep a spreadsheet from changing a value with an apostrophe or as ="007".
 * @param {string} cell
 * @returns {string}
 */
function tidy(cell) {
  return cell.replace(/^(?: +| *=)"([^"]*)" *$/, "$1").trim().replace(/^'(?=[=+\-@])/, "");
}

/**
 * @param {string[]} cells
 * @returns {number}
 */
function filled(cells) {
  return cells.filter(Boolean).length;
}
