// Reads the search box: one text, or a list as people paste it from a spreadsheet, a CSV file or `ops list --ids`.

import { isId } from "./api.js";

/**
 * @typedef {object} Terms
 * @property {string[]} values
 * @property {boolean} isList A list's values must match whole, since it decides which operations get a verdict.
 * @property {[value: string, name: string][]} choices The ways to read it, if there are several.
 */

const MAX_NAME = 30;

/**
 * @param {string} text
 * @param {string} choice One of the `choices` for this text, or nothing
 * @returns {Terms}
 */
export function readTerms(text, choice) {
  const lines = text.split(/[\r\n]+/).filter((line) => line.trim());
  const rows = parseTable(text).filter((row) => row.some(Boolean));
  const cells = rows.flat().filter(Boolean);
  if (lines.length === 0) return { values: [], isList: false, choices: [] };
  if (lines.length === 1) {
    const whole = { values: [withoutAttempts(text.trim())], isList: false };
    if (cells.length < 2) return /[\r\n]/.test(text) ? listOf(cells, []) : { ...whole, choices: [] };
    /** @type {Terms["choices"]} */
    const choices = [["", "As a list"], ["text", "As one text"]];
    return choice === "text" ? { ...whole, choices } : listOf(cells, choices);
  }
  const columns = [...new Set(rows.flatMap((row) => row.flatMap((cell, place) => (cell ? [place] : []))))];
  if (columns.length < 2) return listOf(cells, []);

  // An amount or a date in another column could equal some other operation's label, so no column is guessed.
  /** @type {Terms["choices"]} */
  const choices = [["", "Choose a column…"]];
  for (const place of columns.sort((a, b) => a - b)) {
    choices.push([String(place + 1), `Column ${place + 1}: ${rows[0]?.[place]?.slice(0, MAX_NAME) ?? ""}`]);
  }
  choices.push(["lines", "Whole lines"]);
  if (choice === "lines") return listOf(lines.map((line) => line.trim()), choices);
  return listOf(rows.map((row) => row[Number(choice) - 1] ?? ""), choices);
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

/**
 * @param {string} text
 * @returns {string[][]} Rows of cells, without their quotes and the spaces around them.
 */
function parseTable(text) {
  // Where a semicolon parts the cells, a comma is a decimal point.
  const unquoted = text.replace(/"[^"]*"/g, "");
  const separator = ["\t", ";"].find((mark) => unquoted.includes(mark)) ?? ",";
  const cell = new RegExp(`(?:[ \\ufeff]*"((?:[^"]|"")*)" *|([^${separator}\\r\\n]*))(${separator}|[\\r\\n]+|$)`, "gy");
  /** @type {string[][]} */
  const rows = [[]];
  for (const [, quoted, plain, end] of text.matchAll(cell)) {
    const value = (quoted?.replaceAll('""', '"') ?? plain ?? "").trim();
    // Exports, the console's among them, guard what looks like a formula with an apostrophe or as ="007".
    rows.at(-1)?.push(value.replace(/^'(?=[=+\-@])/, "").replace(/^="(.*)"$/, "$1"));
    if (end !== separator) rows.push([]);
  }
  return rows;
}
