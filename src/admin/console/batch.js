// Sends verdicts for many operations, a few at a time. It can be stopped, and go on with another verdict.

/** @import { Operation, Verdict } from "./api.js" */
import * as api from "./api.js";
import { counted, keyOf, number } from "./format.js";

const AT_ONCE = 4;
/** These statuses concern one operation. After any other, the rest would fare no better. */
const OWN_FAULTS = [404, 409, 500];

export class Batch {
  /**
   * @param {Operation[]} operations
   * @param {() => void} onProgress
   */
  constructor(operations, onProgress) {
    this.total = operations.length;
    this.waiting = [...operations];
    this.onProgress = onProgress;
    this.resolved = { completed: 0, not_run: 0 };
    /** @type {string[]} */
    this.refusals = [];
    this.breakdown = "";
    this.isRunning = false;
    this.isStopping = false;
  }

  /** @returns {number} */
  get done() {
    return this.resolved.completed + this.resolved.not_run + this.refusals.length;
  }

  /** @returns {string} */
  get outcome() {
    const { completed, not_run } = this.resolved;
    const part = completed + not_run < this.total ? `${number(completed + not_run)} of ` : "";
    const whole = `Resolved ${part}${counted(this.total, "operation")}`;
    if (completed && not_run) return `${whole}: ${number(completed)} as completed and ${number(not_run)} as not run.`;
    return `${whole}${completed ? " as completed" : ""}${not_run ? " as not run" : ""}.`;
  }

  /**
   * @param {Verdict} verdict
   * @returns {Promise<void>}
   */
  async run(verdict) {
    this.isRunning = true;
    this.isStopping = false;
    this.breakdown = "";
    this.onProgress();
    await Promise.all(Array.from({ length: AT_ONCE }, () => this.work(verdict)));
    this.isRunning = false;
    this.onProgress();
  }

  /** @returns {void} */
  stop() {
    this.isStopping = true;
  }

  /**
   * @param {Verdict} verdict
   * @returns {Promise<void>}
   */
  async work(verdict) {
    for (let operation; !this.isStopping && (operation = this.waiting.shift()); this.onProgress()) {
      const result = await api.change(operation, "resolve", verdict).catch(api.problemOf);
      if (!(result instanceof api.Problem)) {
        this.resolved[verdict.as]++;
      } else if (OWN_FAULTS.includes(result.status)) {
        this.refusals.push(`${keyOf(operation)}: ${result.message}`);
      } else {
        this.waiting.unshift(operation);
        this.breakdown = result.message;
        this.stop();
      }
    }
  }
}
