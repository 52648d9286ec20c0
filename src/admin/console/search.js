// One reading of the list, page by page. It can be stopped, and taken up where it stopped.

/** @import { Operation } from "./api.js" */
/** @import { Filters } from "./filters.js" */
import * as api from "./api.js";
import { causeOf, number } from "./format.js";
import { NO_TERMS } from "./pasted.js";

/** @typedef {{state: string, terms: string[], cursor: string}} Pass */

const INDEXED = ["unknown", "running", "queued", "undelivered"];
const MAX_FOUND = 100_000;
const PAGE = 1000;
/** Each batch of terms costs a pass over the store, so batches fill most of the gateway's 64 KiB for a request's head. */
const LONG_QUERY = 40_000;
/** For a proxy that allows 8 KiB. */
const SHORT_QUERY = 5000;

export class Search {
  /** @param {Filters} filters */
  constructor(filters) {
    const { state, terms } = filters;
    this.filters = filters;
    this.readsStore = !INDEXED.includes(state);
    this.wanted = new Set(terms.values);
    /** @type {Map<string, Operation>} */
    this.found = new Map();
    this.scanned = 0;
    /** @type {Set<string>} The values that have matched. They stay when their operations are resolved and leave. */
    this.named = new Set();
    /** @type {Set<string>} Those that did so while their operations were unknown. */
    this.namedUnknown = new Set();
    /** @type {Search | undefined} For a text as a whole value, where too many others hold it to be read first. */
    this.exact = undefined;
    this.unreadable = 0;
    this.unreadableInPass = 0;
    /** @type {Pass[]} Those still to finish. An index is short, so a list is matched against it here. */
    this.passes = this.readsStore
      ? passesFor(state, terms.values, LONG_QUERY)
      : passesFor(state, terms.values.length > 1 ? [] : terms.values, Infinity);
    // Unknown operations matter most, and come at once.
    if (state === "any") this.passes.unshift(...new Search({ ...filters, state: "unknown" }).passes);
    if (terms.isList && terms.values.length === 0) this.passes = [];
    // An id is read directly. A key can look like an id, so the search goes on.
    this.id = terms.isList ? undefined : terms.values.find(api.isId);
  }

  /** @returns {boolean} */
  get isDone() {
    return this.passes.length === 0;
  }

  /**
   * Reads on until more than `count` are found, or the list ends.
   * @param {number} count
   * @param {AbortSignal} [signal]
   * @param {() => void} [onPage]
   * @returns {Promise<void>}
   */
  async readOn(count, signal, onPage) {
    if (this.id) await this.readId(this.id);
    for (let pass; this.found.size <= count && (pass = this.passes[0]); onPage?.()) {
      if (this.found.size > MAX_FOUND) {
        throw new api.Problem(0, `More than ${number(MAX_FOUND)} operations match. Narrow the filters, or use oncegate ops.`);
      }
      await this.readPage(pass, Math.min(PAGE, count + 1), signal);
    }
    const { terms } = this.filters;
    if (this.isDone || terms.isList || terms.values.length === 0) return;
    const exact = (this.exact ??= new Search({ ...this.filters, terms: { ...terms, isList: true } }));
    await exact.readOn(count, signal, () => {
      exact.found.forEach((operation, id) => this.found.has(id) || this.found.set(id, operation));
      onPage?.();
    });
  }

  /** @returns {Operation[]} What was found: first those whose key is the text, and then those with another such value. */
  inOrder() {
    const [all, { isList, values: [text] }] = [[...this.found.values()], this.filters.terms];
    if (isList || text === undefined) return all;
    const ranks = new Map(all.map((operation) => {
      if ([operation.key].flat().includes(text)) return [operation, 0];
      if (namesOf(operation).includes(text)) return [operation, 1];
      return [operation, namesOf(operation).some((name) => name.toLowerCase() === text.toLowerCase()) ? 2 : 3];
    }));
    return all.sort((a, b) => (ranks.get(a) ?? 0) - (ranks.get(b) ?? 0));
  }

  /** @returns {Search} One that starts over, and remembers what has matched. */
  again() {
    return Object.assign(new Search(this.filters), { named: this.named, namedUnknown: this.namedUnknown });
  }

  /**
   * @param {string} id
   * @returns {Promise<void>}
   */
  async readId(id) {
    const found = await api.show(id).catch(api.problemOf);
    if (!(found instanceof api.Problem)) this.found.set(found.id, found);
    else if (found.status !== 404) throw found;
    this.id = undefined;
  }

  /**
   * @param {Pass} pass
   * @param {number} limit
   * @param {AbortSignal} [signal]
   * @returns {Promise<void>}
   */
  async readPage(pass, limit, signal) {
    const { route, reason, cause, terms } = this.filters;
    const { state, cursor } = pass;
    const query = new URLSearchParams({ state, route, reason, cursor, exact: `${terms.isList}`, limit: `${limit}` });
    pass.terms.forEach((term) => query.append("search", term));
    const page = await api.list(query, signal).catch(api.problemOf);
    signal?.throwIfAborted();
    if (page instanceof api.Problem) {
      // Proxies refuse a long address in many ways, some by hanging up.
      const shorter = passesFor(state, pass.terms, SHORT_QUERY);
      if (shorter.length === 1 || page.status === 401 || page.status === 503) throw page;
      this.passes = passesFor(state, this.passes.flatMap((later) => later.terms), SHORT_QUERY);
      this.unreadableInPass = 0;
      return;
    }
    const operations = page.operations.filter((operation) => !cause || causeOf(operation) === cause);
    for (const operation of operations) {
      if (!terms.isList || this.matchesOf(operation).length) this.found.set(operation.id, operation);
    }
    this.noteMatches(operations);
    this.scanned += page.scanned ?? 0;
    // Every pass meets the same damaged records.
    this.unreadableInPass += page.unreadable ?? page.unreadable_ids?.length ?? 0;
    this.unreadable = Math.max(this.unreadable, this.unreadableInPass);
    pass.cursor = page.next ?? "";
    if (pass.cursor) return;
    this.passes.shift();
    this.unreadableInPass = 0;
  }

  /**
   * @param {Operation[]} operations
   * @returns {void}
   */
  noteMatches(operations) {
    for (const operation of operations) {
      for (const value of this.matchesOf(operation)) {
        this.named.add(value);
        if (operation.state === "unknown") this.namedUnknown.add(value);
      }
    }
  }

  /**
   * @param {Operation} operation
   * @returns {string[]} The list's values that name it.
   */
  matchesOf(operation) {
    return [...new Set(namesOf(operation))].filter((value) => this.wanted.has(value));
  }

  /** @returns {{unmatched: string[], ambiguous: number}} The values that name no operation, and how many name several. */
  tally() {
    const counts = new Map([...this.wanted].map((value) => [value, 0]));
    for (const operation of this.found.values()) {
      for (const value of this.matchesOf(operation)) counts.set(value, (counts.get(value) ?? 0) + 1);
    }
    const unmatched = [...this.wanted].filter((value) => !counts.get(value));
    return { unmatched, ambiguous: [...counts.values()].filter((count) => count > 1).length };
  }
}

/**
 * @param {Operation} operation
 * @returns {string[]} The values that name it, as the gateway's `exact` has them.
 */
export function namesOf({ id, key, path, labels }) {
  return [id, id.toUpperCase(), key, path, Object.values(labels)].flat();
}

/**
 * @param {{route: string, reason: string, cause: string}} filters
 * @param {AbortSignal} [signal]
 * @returns {Promise<Operation[]>}
 */
export async function allUnknown({ route, reason, cause }, signal) {
  const search = new Search({ state: "unknown", route, reason, cause, terms: NO_TERMS });
  await search.readOn(Infinity, signal);
  return [...search.found.values()];
}

/**
 * @param {string} state
 * @param {string[]} terms
 * @param {number} maxLength Of each pass's terms, as they are written in a query
 * @returns {Pass[]}
 */
function passesFor(state, terms, maxLength) {
  /** @type {string[][]} */
  const batches = [[]];
  let length = 0;
  for (const search of terms) {
    const own = String(new URLSearchParams({ search })).length + 1;
    if (length && length + own > maxLength) {
      batches.push([]);
      length = 0;
    }
    batches.at(-1)?.push(search);
    length += own;
  }
  return batches.map((batch) => ({ state, terms: batch, cursor: "" }));
}
