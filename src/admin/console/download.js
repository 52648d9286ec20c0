// The list as a file.

/** @import { Operation } from "./api.js" */
import * as api from "./api.js";
import { html } from "./dom.js";
import { statusOf } from "./format.js";

const KEPT_FOR = 60_000;

/** @type {Record<string, (operation: Operation) => string | number | undefined>} */
const COLUMNS = {
  id: ({ id }) => id,
  key: ({ key }) => [key].flat().join(" + "),
  state: ({ state }) => state,
  reason: ({ reason }) => reason,
  status: statusOf,
  attempts: ({ attempts }) => attempts,
  replays: ({ replays }) => replays.count,
  route: ({ route }) => route,
  method: ({ method }) => method,
  path: ({ path }) => path,
  created_at: ({ created_at }) => created_at,
  updated_at: ({ updated_at }) => updated_at,
  expires_at: ({ expires_at }) => expires_at,
};

/**
 * @param {Operation[]} operations
 * @param {"csv" | "json"} format
 * @returns {void}
 */
export function download(operations, format) {
  const text = format === "csv" ? csv(operations) : JSON.stringify(operations, null, 2);
  const href = URL.createObjectURL(new Blob([text], { type: format === "csv" ? "text/csv" : "application/json" }));
  const time = new Date(api.now()).toISOString().replace(/[-:]|\.\d+/g, "");
  html("a", { href, download: `operations-${time}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_FOR);
}

/**
 * @param {Operation[]} operations
 * @returns {string}
 */
function csv(operations) {
  const selectors = [...new Set(operations.flatMap(({ labels }) => Object.keys(labels)))];
  const rows = operations.map((operation) => [
    ...Object.values(COLUMNS).map((read) => read(operation)),
    ...selectors.map((selector) => operation.labels[selector]),
  ]);
  const lines = [[...Object.keys(COLUMNS), ...selectors], ...rows].map((row) => `${row.map(cell).join(",")}\r\n`);
  // Without the byte order mark, Excel does not read it as UTF-8.
  return `\ufeff${lines.join("")}`;
}

/**
 * Clients choose keys and labels, so one that a spreadsheet would run as a formula gets an apostrophe.
 * @param {string | number | undefined} value
 * @returns {string}
 */
function cell(value) {
  const text = String(value ?? "").replace(/^(?=[\t\r\n]|\s*[=+\-@＝＋－＠])/, "'");
  return `"${text.replaceAll('"', '""')}"`;
}
