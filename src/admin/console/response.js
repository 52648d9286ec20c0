// The fields for a response that retries will be given. What is not edited goes back exactly as it came.

/** @import { Answer, Header } from "./api.js" */
import { fill, find, offer } from "./dom.js";
import { number } from "./format.js";

const BODILESS = [204, 205, 304];
const MAX_ROWS = 8;

const status = find("status", HTMLInputElement);
const headers = find("headers", HTMLTextAreaElement);
const body = find("body", HTMLTextAreaElement);

let original = blankResponse(200);
/** A text area changes line ends, so an edit shows only against what it first held. */
let originalText = "";

/**
 * @param {number} status
 * @returns {Answer}
 */
export function blankResponse(status) {
  return { status, headers: [{ name: "Content-Type", value: "application/json" }], body: "" };
}

/**
 * @param {Header} header
 * @returns {string} A value that is not UTF-8 is shown as Latin-1.
 */
export function headerLine({ name, value, value_base64 }) {
  return `${name}: ${value ?? atob(value_base64 ?? "")}`;
}

/**
 * @param {Answer} answer
 * @returns {void}
 */
export function writeResponse(answer) {
  status.valueAsNumber = answer.status;
  headers.value = answer.headers.map(headerLine).join("\n");
  headers.rows = Math.min(Math.max(2, answer.headers.length), MAX_ROWS);
  body.value = answer.body ?? answer.body_base64 ?? "";
  fill("body-title", answer.body === undefined ? "Body, in base64" : "Body");
  [original, originalText] = [answer, body.value];
}

/** @returns {Answer | string} The response, or what is wrong with it. */
export function readResponse() {
  const unedited = new Map(original.headers.map((header) => [headerLine(header), header]));
  const given = [];
  for (const line of headers.value.split("\n")) {
    if (!line.trim()) continue;
    const [, name, value] = /^\s*([^:\s]+)\s*:(.*)$/s.exec(line) ?? [];
    if (name === undefined || value === undefined) return `A header is written as Name: value, unlike "${line}".`;
    given.push(unedited.get(line) ?? { name, value: value.trim() });
  }
  const content = original.body === undefined ? { body_base64: body.value.replace(/\s/g, "") } : { body: readBody() };
  return { status: status.valueAsNumber, headers: given, ...content };
}

/** @returns {string} With the line ends that it had. */
function readBody() {
  const ends = lineEnds();
  if (hasLostLineEnds()) return body.value;
  return body.value.split("\n").map((line, place) => (place ? (ends[place - 1] ?? ends[0] ?? "\n") : "") + line).join("");
}

/** @returns {string[]} */
function lineEnds() {
  return original.body?.match(/\r\n?|\n/g) ?? [];
}

/** @returns {boolean} Whether it had several kinds, which can no longer be told their lines. */
function hasLostLineEnds() {
  const ends = lineEnds();
  return new Set(ends).size > 1 && ends.length !== body.value.split("\n").length - 1;
}

/**
 * Asks for a second look at a response that is allowed, but is probably a mistake.
 * @param {number} count How many operations would get it
 * @returns {void}
 */
export function checkResponse(count) {
  const doubts = [];
  const claimsJson = /^\s*content-type\s*:[^;\n]*[/+]json\s*(;|$)/im.test(headers.value);
  const isEdited = body.value !== originalText;
  const isOwnText = original.body !== undefined && (isEdited || !original.body);
  if (claimsJson && isOwnText && !BODILESS.includes(status.valueAsNumber) && !isJson(body.value)) {
    doubts.push("The body is not valid JSON, although its Content-Type says so, and clients may fail to read it.");
  }
  if (hasLostLineEnds()) doubts.push("The body had several kinds of line end, and every one becomes LF.");
  const digest = original.headers.find((it) => /^(etag|content-md5|(\w+-)?digest)$/.test(it.name) && headers.value.includes(headerLine(it)));
  if (digest && isEdited) doubts.push(`The header ${digest.name} describes the old body.`);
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
