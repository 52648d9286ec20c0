// The top of the page: the headline figures, traffic and upstreams.

/** @import { Overview, Server, Upstream } from "./api.js" */
import { drawChart } from "./chart.js";
import { facts, fill, find, html, pill } from "./dom.js";
import { duration, number } from "./format.js";
import { isDown, worstFirst } from "./health.js";
import { isRecent, showLoss } from "./loss.js";

const BREAKERS = {
  closed: { text: "Closed", tone: "good" },
  half_open: { text: "Half open", tone: "bad" },
  open: { text: "Open", tone: "bad" },
};

const SERVERS = {
  healthy: { text: "Healthy", tone: "good" },
  unchecked: { text: "Not yet checked", tone: "" },
  unhealthy: { text: "Fails its check", tone: "bad" },
  unreachable: { text: "Unreachable", tone: "bad" },
  failing: { text: "Failing", tone: "bad" },
  draining: { text: "Draining", tone: "doubt" },
};

const range = find("range", HTMLSelectElement);

/**
 * @param {Overview} overview
 * @returns {void}
 */
export function showOverview(overview) {
  const { store } = overview;
  const unknown = store?.unknown_operations;
  document.title = unknown ? `${number(unknown)} unknown · oncegate` : "oncegate";
  fill("version", overview.version);
  const { name, role } = overview.operator;
  fill("operator", role === "viewer" ? `${name} (viewer)` : name);
  document.body.classList.toggle("viewer", role === "viewer");
  showLoss(overview.loss);

  let remark = unknown ? `The oldest for ${duration(store.oldest_unknown_seconds)}` : "As of a few seconds ago";
  if (isRecent(overview.loss)) remark = "Lost records are not counted";
  const requests = Object.values(overview.requests).reduce((sum, count) => sum + count, 0);
  fill(
    "figures",
    figure("Unknown operations", unknown, remark, unknown || isRecent(overview.loss) ? "doubt" : ""),
    figure("Duplicates prevented", overview.duplicates_prevented, "Since this gateway started"),
    figure("Requests", requests, "Since this gateway started"),
    figure("Event backlog", store?.event_backlog, "Stored, and not yet delivered"),
  );
  const troubledFirst = worstFirst(overview.upstreams);
  fill("upstream-list", ...troubledFirst.map(upstream));
  fill("upstream-count", `${troubledFirst.length > 1 ? number(troubledFirst.length) : ""} on this gateway`);
  range.onchange = () => drawChart(overview, Number(range.value));
  drawChart(overview, Number(range.value));
}

/**
 * @param {string} name
 * @param {number | undefined} value Missing while the store does not answer, which is not the same as zero
 * @param {string} remark
 * @param {string} [tone]
 * @returns {HTMLElement}
 */
function figure(name, value, remark, tone = "") {
  return html(
    "div",
    { class: "card" },
    html("dt", {}, name),
    html("dd", { class: `figure ${tone}` }, value === undefined ? "–" : number(value)),
    html("dd", { class: "muted" }, value === undefined ? "The store does not answer" : remark),
  );
}

/**
 * @param {Upstream} status
 * @returns {HTMLElement}
 */
function upstream(status) {
  const breaker = status.breaker && BREAKERS[status.breaker];
  const servers = status.servers.toSorted((a, b) => Number(isDown(b)) - Number(isDown(a)));
  const retries = status.retry_budget_remaining;
  const budget = retries === 0 ? pill("Spent", "doubt") : `${number(retries ?? 0)} left`;
  return html(
    "article",
    {},
    html("h3", {}, status.name),
    facts([
      ["Breaker", breaker ? pill(breaker.text, breaker.tone) : "Off"],
      ["Retry budget", retries === null ? "Off" : budget],
      ["In flight", `${number(status.in_flight)} of ${number(status.max_in_flight)}`],
      ["Past timeout", number(status.late)],
    ]),
    html("ul", { class: "servers", "aria-label": `Servers of ${status.name}` }, ...servers.map(server)),
  );
}

/**
 * @param {Server} status
 * @returns {HTMLElement}
 */
function server({ url, address, state, in_flight }) {
  const name = address && !url.endsWith(`//${address}`) ? `${url} at ${address}` : url;
  return html(
    "li",
    {},
    html("span", {}, name),
    html("span", { class: "muted" }, `${number(in_flight)} in flight`),
    pill(SERVERS[state].text, SERVERS[state].tone),
  );
}
