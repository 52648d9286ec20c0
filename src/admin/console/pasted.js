// Reads the search box: one text, or a list as people paste it from a spreadsheet, a CSV file or `ops list --ids`.

/** @import { Table } from "./table.js" */
import { isId } from "./api.js";
import { visible } from "./format.js";
import { readLine, readTable } from "./table.js";

/**
 * @typedef {object} Terms
 * @property {string[]} values
 * @property {boolean} isList A list's values must match whole, since it decides which operations get a verdict.
 * @property {[value: string, name: string][]} choices The ways to read it, if there are several.
 * @property {Table} [table] What was read, if it has several lines
 * @property {number} [column] The table's column that the values are from
 */

/** @type {Terms} */
export const NO_TERMS = { values: [], isList: false, choices: [] };

const MAX_NAME = 30;

/**
 * @param {string} text
 * @param {string} choice One of the `choices` for this text, or nothing
 * @param {string} separator Nothing, unless the operator has chosen one
 * @returns {Terms}
 */
export function readTerms(text, choice, separator) {
  const lines = text.split("\n").map((line) => line.trim()).filter(Boolean);
  if (lines.length < 2) return lines[0] ? readOneLine(lines[0], choice, text.includes("\n")) : NO_TERMS;
  const table = readTable(text, separator);
  const isPlain = table.columns.length < 2;
  // An amount or a date in another column could equal some other operation's label, so no column is guessed.
  /** @type {Terms["choices"]} */
  const columns = isPlain ? [] : table.columns.map((place) => [String(place + 1), nameOfColumn(table, place)]);
  /** @type {Terms["choices"]} */
  const choices = [["", isPlain ? "As one column" : "Choose a column…"], ...columns, ["lines", "Whole lines"]];
  if (choice === "lines") return listOf(lines, choices);
  const column = isPlain ? table.columns[0] : table.columns.find((place) => place + 1 === Number(choice));
  const cells = table.rows.map((row) => row.cells[column ?? -1] ?? "");
  return { ...listOf(cells, isPlain && table.unread.length === 0 ? [] : choices), table, column };
}

/**
 * @param {Table} table
 * @param {number} place
 * @returns {string}
 */
export function nameOfColumn(table, place) {
  return `Column ${place + 1}: ${visible(table.rows[0]?.cells[place]?.slice(0, MAX_NAME) ?? "")}`;
}

/**
 * @param {string} line
 * @param {string} choice
 * @param {boolean} isEnded A line that was pasted with its end is a list of one.
 * @returns {Terms}
 */
function readOneLine(line, choice, isEnded) {
  const [cells, whole] = [readLine(line), { ...NO_TERMS, values: [withoutAttempts(line)] }];
  if (cells.length < 2) return isEnded ? listOf([cells[0] ?? line], []) : whole;
  /** @type {Terms["choices"]} */
  const choices = [["", "As a list"], ["text", "As one text"]];
  return choice === "text" ? { ...whole, choices } : listOf(cells, choices);
}

/**
 * @param {string[]} cells
 * @param {Terms["choices"]} choices
 * @returns {Terms}
 */
function listOf(cells, choices) {
  return { values: [...new Set(cells.filter(Boolean).map(withoutAttempts))], isList: true, choices };
}

/**
 * @param {string} value
 * @returns {string}
 */
function withoutAttempts(value) {
  const id = value.replace(/@\d+$/, "");
  return isId(id) ? id : value;
}
