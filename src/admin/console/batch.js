// Sends one change for many operations, a few at a time. It can be stopped, and go on with another change.
/** @import { Action, Details, Operation } from "./api.js" */
import * as api from "./api.js";
import { showStanding } from "./change.js";
import { toast } from "./dom.js";
import { counted, keyOf, number } from "./format.js";

/** @typedef {{action: Action, verb: string, past: string, noun: string, exit: string, atOnce: number}} Kind */

/** These statuses concern one operation. After any other, the rest would fare no better. */
const OWN_FAULTS = [404, 409, 500];

export class Batch {
  /**
   * @param {Operation[]} operations
   * @param {Kind} kind
   */
  constructor(operations, kind) {
    this.operations = operations;
    this.kind = kind;
    this.waiting = [...operations];
    this.changed = 0;
    this.verdicts = { completed: 0, not_run: 0 };
    /** @type {string[]} */
    this.refusals = [];
    this.breakdown = "";
    this.isRunning = false;
    this.isStopping = false;
  }

  /** @returns {boolean} Whether every operation was changed. */
  get hasSucceeded() {
    return this.changed === this.operations.length;
  }

  /** @returns {string} */
  get outcome() {
    const { completed, not_run } = this.verdicts;
    const part = this.hasSucceeded ? "" : `${number(this.changed)} of `;
    const whole = `${this.kind.past} ${part}${counted(this.operations.length, this.kind.noun)}`;
    if (completed && not_run) return `${whole}: ${number(completed)} as completed and ${number(not_run)} as not run.`;
    return `${whole}${completed ? " as completed" : ""}${not_run ? " as not run" : ""}.`;
  }

  /**
   * @param {Details} details
   * @returns {Promise<void>}
   */
  async run(details) {
    this.isRunning = true;
    this.isStopping = false;
    this.breakdown = "";
    this.showProgress();
    await Promise.all(Array.from({ length: this.kind.atOnce }, () => this.work(details)));
    this.isRunning = false;
    this.showProgress();
  }

  /** @returns {void} */
  stop() {
    this.isStopping = true;
  }

  /**
   * @param {Details} details
   * @returns {Promise<void>}
   */
  async work(details) {
    for (let operation; !this.isStopping && (operation = this.waiting.shift()); this.showProgress()) {
      const result = await api.change(operation, this.kind.action, details).catch(api.problemOf);
      if (!(result instanceof api.Problem)) {
        this.changed++;
        if ("as" in details) this.verdicts[details.as]++;
      } else if (OWN_FAULTS.includes(result.status)) {
        this.refusals.push(`${keyOf(operation)}: ${result.message}`);
      } else {
        this.waiting.unshift(operation);
        this.breakdown = result.message;
        this.stop();
      }
    }
  }

  /**
   * @param {string} [fault]
   * @returns {void}
   */
  showProgress(fault = this.breakdown) {
    const { kind, waiting, refusals, isRunning } = this;
    const done = this.changed + refusals.length;
    showStanding({
      action: done && !isRunning && waiting.length ? `${kind.verb} the other ${number(waiting.length)}` : kind.verb,
      exit: isRunning ? "Stop" : done ? "Close" : kind.exit,
      isRunning,
      isOver: waiting.length === 0,
      share: done / this.operations.length,
      status: done ? this.outcome : "",
      refusals: [fault, ...refusals].filter(Boolean),
    });
  }

  /** @returns {Operation[]} Those that were changed or refused. It says how the batch went. */
  conclude() {
    const waiting = new Set(this.waiting);
    const done = this.operations.filter((operation) => !waiting.has(operation));
    if (done.length || this.breakdown) toast(`${this.outcome} ${this.breakdown}`.trim());
    return done;
  }
}
