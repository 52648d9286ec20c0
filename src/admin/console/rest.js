// Judges "the rest": the unknown operations that a list does not name. They are about to be resolved as not run, so one
// that is there because the list was misread would take effect twice.

/** @import { Operation } from "./api.js" */
/** @import { Search } from "./search.js" */
import { counted, keyOf, number } from "./format.js";
import { nameOfColumn } from "./pasted.js";
import { oddLines } from "./preview.js";
import { namesOf } from "./search.js";

const MAX_NAMED = 5;

/**
 * @param {Search} search Of a list, read to its end
 * @param {Operation[]} unknown
 * @returns {{rest: Operation[], doubts: string[]}}
 */
export function judgeRest(search, unknown) {
  const { terms } = search.filters;
  const unnamed = unknown.filter((operation) => search.matchesOf(operation).length === 0);
  const odd = oddLines(terms);
  const isInLines = mentionsIn(odd.map(({ text }) => text).join("\n"));
  // A value that names one operation exactly is no misspelling of another's.
  const respelled = new Set(search.tally().unmatched.flatMap(spellings));
  const mayBeNamed = (/** @type {Operation} */ { id, key, labels }) =>
    [id, key, Object.values(labels)].flat().some((name) => isInLines(name) || respelled.has(spellings(name)[0] ?? ""));
  const spared = new Set(unnamed.filter(mayBeNamed));

  const doubts = [...doubtsAboutColumn(search, unknown), ...doubtsAboutDigits(terms.values)];
  if (odd.length) doubts.push(`Check the ${counted(odd.length, "line")} listed above, where a row may have been missed.`);
  if (spared.size) {
    const keys = [...spared].slice(0, MAX_NAMED).map(keyOf).join(", ");
    const why = "that the list names in another spelling, or in a line that was not matched";
    doubts.push(`This leaves out ${counted(spared.size, "operation")} ${why}: ${keys}${spared.size > MAX_NAMED ? ", …" : "."}`);
  }
  return { rest: unnamed.filter((operation) => !spared.has(operation)), doubts };
}

/**
 * @param {Search} search
 * @param {Operation[]} unknown
 * @returns {string[]} The signs that its matches are by chance, as an amount's are with a numeric id.
 */
function doubtsAboutColumn({ filters, named, namedUnknown }, unknown) {
  const { table, column, values } = filters.terms;
  const doubts = [];
  if (named.size * 2 < values.length) {
    doubts.push(`The list matches with only ${number(named.size)} of its ${number(values.length)} values, which may be by chance.`);
  }
  // With no other column to compare, a column of amounts looks just like one of ids.
  const isNumbers = [...named].every((value) => /^[\d.,]+$/.test(value));
  if ((table?.columns.length ?? 1) < 2 && isNumbers && namedUnknown.size * 2 < unknown.length) {
    doubts.push("The list names few of the unknown operations, and only by numbers, which amounts could equal by chance.");
  }
  if (!table || column === undefined) return doubts;
  const cellsAt = (/** @type {number} */ place) => table.rows.map(({ cells }) => cells[place] ?? "").filter(Boolean);
  const repeats = cellsAt(column).length - values.length;
  if (repeats) doubts.push(`The column repeats a value in ${counted(repeats, "row")}, as amounts do and ids do not.`);
  const names = new Set(unknown.flatMap(namesOf));
  for (const place of table.columns.filter((other) => other !== column)) {
    const count = new Set(cellsAt(place).filter((cell) => names.has(cell))).size;
    if (count === 0 || count < namedUnknown.size) continue;
    const both = `${counted(count, "value")}, and the chosen column with ${number(namedUnknown.size)}`;
    doubts.push(`“${nameOfColumn(table, place)}” names unknown operations with ${both}. It may be the right one.`);
  }
  return doubts;
}

/**
 * A spreadsheet keeps 15 digits of a number, and shows a long one as 1.23E+19.
 * @param {string[]} values
 * @returns {string[]}
 */
function doubtsAboutDigits(values) {
  const long = values.filter((value) => /^\d{16,}$/.test(value));
  const isCut = long.length > 0 && long.every((value) => /^0+$/.test(value.slice(15)));
  const rounded = isCut ? long[0] : values.find((value) => /^\d([.,]\d+)?e\+\d+$/i.test(value));
  return rounded ? [`A spreadsheet seems to have rounded values such as ${rounded}, which then match nothing.`] : [];
}

/**
 * @param {string} text
 * @returns {string[]} Without case, punctuation, width or leading zeros.
 */
function wordsOf(text) {
  const words = text.normalize("NFKC").toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
  return words.map((word) => word.replace(/^0+(?=.)/, ""));
}

/**
 * @param {string} value
 * @returns {string[]} Its plainest spelling, and then those that it has if it is a formatted number.
 */
function spellings(value) {
  const whole = value.replace(/[.,]00?$/, "");
  return [value, whole, whole.replace(/[\s.,'’]/g, "")].map((it) => wordsOf(it).join(" ")).filter(Boolean);
}

/**
 * @param {string} text
 * @returns {(name: string) => boolean}
 */
function mentionsIn(text) {
  const words = wordsOf(text);
  const [known, line] = [new Set(words), ` ${words.join(" ")} `];
  return (name) => {
    const own = wordsOf(name);
    return own.length > 0 && own.every((word) => known.has(word)) && line.includes(` ${own.join(" ")} `);
  };
}
