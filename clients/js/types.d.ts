/**
 * What to tell the user. Only `refused` and `cancelled` say that the action did not take effect.
 *
 * - `done`: it took effect.
 * - `refused`: it was turned down.
 * - `cancelled`: it was taken out of the queue, and never will take effect.
 * - `queued`: the gateway has accepted it, and will deliver it.
 * - `pending`: the deadline passed, or the signal fired. Call again with the same name.
 * - `unknown`: it may have taken effect. Do not repeat it under a new name.
 * - `expired`: there is no record, and the retention period has passed.
 */
export type Outcome = "done" | "refused" | "cancelled" | "queued" | "pending" | "unknown" | "expired";

export interface Result {
  outcome: Outcome;
  /** The action's idempotency key, which is a reference for support. */
  key: string;
  /** The response behind the outcome, with its body unread, if there was one and it can be shown. */
  response?: Response;
}

/** Where keys are kept. A `Map` will do where they need not outlive the process. */
export interface KeyStorage {
  get(name: string): string | null | undefined | Promise<string | null | undefined>;
  set(name: string, value: string): unknown;
  delete(name: string): unknown;
}

export interface ClientOptions {
  /** By default `localStorage`. Where there is none, this is required. */
  storage?: KeyStorage;
  /** How long each call goes on trying, in milliseconds. By default one minute. */
  deadline?: number;
  /** The route's `retention` less a margin, in milliseconds. Nothing is resent after it. By default 23 hours. */
  retention?: number;
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

/** As for `fetch`, but the method is POST by default, and redirects are not followed. */
export interface CallOptions extends Omit<RequestInit, "redirect"> {
  /** In place of the client's. */
  deadline?: number;
}

export interface Client {
  /**
   * Sends the action, or goes on with it if it was begun before. `name` says what the user did, such as one checkout.
   * It rejects only if this call has sent nothing: the storage failed, or the request is invalid or is not the one
   * that the action began with.
   */
  send(name: string, url: string | URL, options?: CallOptions): Promise<Result>;
  /** Looks the action up, and never sends it. Give it the same credentials. `undefined` if it was never begun. */
  check(name: string, options?: CallOptions): Promise<Result | undefined>;
  /** Cancels a queued action. If it is too late for that, it reports what `check` does. */
  cancel(name: string, options?: CallOptions): Promise<Result | undefined>;
  /** Drops the action's key, so that the next `send` with this name is a new action. */
  forget(name: string): Promise<void>;
}

export function createClient(options?: ClientOptions): Client;
