// Traffic over time, as stacked bars.

/** @import { Overview } from "./api.js" */
import { fill, html, svg } from "./dom.js";
import { duration, number } from "./format.js";

/** @typedef {Map<string, number>} Counts Requests by result */

const BARS = 60;

const REFUSED = { name: "Not sent", style: "refused", results: /** @type {string[]} */ ([]) };

const QUEUED = { name: "Queued", style: "queued", results: ["queued"] };
const BACKEND_ERROR = "5xx, ";
const ERRORS = { name: "Backend 5xx", style: "errors", results: /** @type {string[]} */ ([]) };

/** From the bottom of a bar to its top. */
const SERIES = [
  { name: "Forwarded", style: "forwarded", results: ["forwarded"] },
  QUEUED,
  {
    name: "Duplicate prevented",
    style: "prevented",
    results: ["replayed", "in_progress", "outcome_unknown", "answer_unavailable"],
  },
  ERRORS,
  {
    name: "Sent, no answer",
    style: "silent",
    results: ["upstream_timeout", "upstream_no_answer", "answer_cut_off"],
  },
  REFUSED,
  { name: "Lookup", style: "lookups", results: ["lookup", "no_record", "no_result"] },
  { name: "Unprotected", style: "unprotected", results: ["passed", "no_key", "duplicate_observed"] },
];

/**
 * @param {Overview} overview
 * @param {number} period In seconds
 * @returns {void}
 */
export function drawChart(overview, period) {
  const width = (period * 1000) / BARS;
  const first = Math.floor(Date.parse(overview.now) / width) - BARS + 1;
  const bars = Array.from({ length: BARS }, () => /** @type {Counts} */ (new Map()));
  /** @type {Counts} */
  const whole = new Map();
  for (const sample of overview.traffic) {
    const bar = bars[Math.floor(Date.parse(sample.at) / width) - first];
    for (const counts of bar ? [bar, whole] : []) {
      for (const [result, count] of Object.entries(sample.requests)) {
        const errors = sample.backend_errors[result] ?? 0;
        add(counts, result, count - errors);
        add(counts, BACKEND_ERROR + result, errors);
      }
    }
  }

  const top = roundUp(Math.max(...bars.map(total)));
  const columns = bars.map((bar, place) => column(bar, place, top, new Date((first + place) * width)));
  const unseen = Math.floor(Date.parse(overview.started_at) / width) - first;
  const startedAt = `This gateway started at ${overview.started_at.slice(11, 19)} UTC`;
  if (unseen > 0) {
    const tip = svg("title", {}, `${startedAt}, and has no counts from before then.`);
    columns.splice(0, unseen, svg("rect", { class: "unseen", x: 0, width: unseen, y: 0, height: top }, tip));
  }
  const label = `${number(total(whole))} requests in the last ${duration(period)}`;
  const frame = { viewBox: `0 0 ${BARS} ${top}`, preserveAspectRatio: "none", role: "img", "aria-label": label };
  fill(
    "chart",
    axis("up", [number(top), "0"]),
    svg("svg", frame, ...columns),
    axis("along", [`${duration(period)} ago`, `Each bar is ${duration(width / 1000)}`, "now"]),
  );
  const legend = SERIES.filter((series) => series !== QUEUED || whole.has("queued")).map((series) => {
    const share = shareOf(series, whole);
    const count = html("span", { class: "muted" }, number(total(share)));
    return html("li", { class: series.style, title: itemized(share) }, `${series.name} `, count);
  });
  if (unseen > 0) legend.push(html("li", { class: "unseen", title: startedAt }, "No data: before this gateway started"));
  fill("legend", ...legend);
}

/**
 * @param {Counts} counts
 * @param {string} result
 * @param {number} count
 * @returns {void}
 */
function add(counts, result, count) {
  if (count > 0) counts.set(result, count + (counts.get(result) ?? 0));
}

/**
 * @param {Counts} bar
 * @param {number} place
 * @param {number} top
 * @param {Date} start
 * @returns {SVGElement}
 */
function column(bar, place, top, start) {
  let y = top;
  const blocks = SERIES.flatMap((series) => {
    const height = total(shareOf(series, bar));
    y -= height;
    return height ? [svg("rect", { class: series.style, x: place + 0.1, width: 0.8, y, height })] : [];
  });
  const tip = svg("title", {}, `${start.toISOString().slice(11, 19)} UTC\n${itemized(bar)}`);
  return svg("g", {}, tip, svg("rect", { x: place, width: 1, y: 0, height: top }), ...blocks);
}

/**
 * @param {string} direction
 * @param {string[]} labels
 * @returns {HTMLElement}
 */
function axis(direction, labels) {
  return html("div", { class: `axis ${direction}` }, ...labels.map((label) => html("span", {}, label)));
}

/**
 * Every result that no series names is one of the gateway's refusals.
 * @param {typeof REFUSED} series
 * @param {Counts} counts
 * @returns {Counts}
 */
function shareOf(series, counts) {
  const seriesOf = (/** @type {string} */ result) =>
    result.startsWith(BACKEND_ERROR) ? ERRORS : (SERIES.find(({ results }) => results.includes(result)) ?? REFUSED);
  return new Map([...counts].filter(([result]) => seriesOf(result) === series));
}

/**
 * @param {Counts} counts
 * @returns {number}
 */
function total(counts) {
  return [...counts.values()].reduce((sum, count) => sum + count, 0);
}

/**
 * @param {Counts} counts
 * @returns {string}
 */
function itemized(counts) {
  return [...counts].map(([result, count]) => `${result}: ${number(count)}`).join("\n") || "No requests";
}

/**
 * To a round number that leaves little of the chart empty.
 * @param {number} count
 * @returns {number}
 */
function roundUp(count) {
  const step = Math.max(10, 10 ** Math.floor(Math.log10(count)) / 2);
  return Math.max(1, Math.ceil(count / step)) * step;
}
