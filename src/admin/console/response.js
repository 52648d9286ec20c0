// The fields for a response that retries will be given.

/** @import { Answer } from "./api.js" */
import { fill, find, offer } from "./dom.js";
import { number } from "./format.js";

const BODILESS = [204, 205, 304];

const status = find("status", HTMLInputElement);
const headers = find("headers", HTMLTextAreaElement);
const body = find("body", HTMLTextAreaElement);

/**
 * @param {Answer} answer
 * @returns {string}
 */
export function headerLines(answer) {
  return Object.entries(answer.headers).map(([name, value]) => `${name}: ${value}`).join("\n");
}

/**
 * @param {Answer} answer
 * @returns {void}
 */
export function writeResponse(answer) {
  status.valueAsNumber = answer.status;
  headers.value = headerLines(answer);
  body.value = answer.body ?? "";
}

/** @returns {Answer | string} The response, or what is wrong with it. */
export function readResponse() {
  /** @type {Map<string, string>} */
  const given = new Map();
  for (const line of headers.value.split("\n")) {
    if (!line.trim()) continue;
    const [, name, value] = /^\s*([^:\s]+)\s*:(.*)$/.exec(line) ?? [];
    if (name === undefined || value === undefined) return `A header is written as Name: value, unlike "${line}".`;
    if (given.has(name)) return `The header ${name} is given twice.`;
    given.set(name, value.trim());
  }
  return { status: status.valueAsNumber, headers: Object.fromEntries(given), body: body.value };
}

/**
 * Asks for a second look at a response that is allowed, but is probably a mistake.
 * @param {number} count How many operations would get it
 * @returns {void}
 */
export function checkResponse(count) {
  const doubts = [];
  const claimsJson = /^\s*content-type\s*:[^;\n]*[/+]json\s*(;|$)/im.test(headers.value);
  if (claimsJson && !BODILESS.includes(status.valueAsNumber) && !isJson(body.value)) {
    doubts.push("The body is not valid JSON, although its Content-Type says so, and clients may fail to read it.");
  }
  if (count > 1 && body.value) {
    doubts.push(`All ${number(count)} operations get this same body, so an id or amount in it is wrong for most.`);
  }
  const text = `${doubts.join(" ")} Use it anyway.`;
  if (text !== find("response-doubts-text", HTMLElement).textContent) find("use-anyway", HTMLInputElement).checked = false;
  fill("response-doubts-text", text);
  offer("response-doubts", doubts.length > 0);
}

/**
 * @param {string} text
 * @returns {boolean}
 */
function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
