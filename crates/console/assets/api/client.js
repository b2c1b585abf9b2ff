// Requests to the admin API. Addresses are relative, so the console works under a proxy's prefix.

import { parse, stringify } from "./json.js";

/** @import { List } from "./records.js" */
/** @typedef {Record<string, string | number | undefined>} Query */
/** @typedef {{ query?: Query, body?: unknown, headers?: Record<string, string> }} Options */

const SESSION = "tollgate.session";
const READ_TIMEOUT_MS = 30_000;
/** The most that the API gives at once, and the most that a menu is filled with. */
const MAX_ITEMS = 1000;

/** The console's own short-lived token. An admin token is never stored. */
export const session = {
  token: () => localStorage.getItem(SESSION),
  /** @param {string} token */
  begin: (token) => localStorage.setItem(SESSION, token),
  forget: () => localStorage.removeItem(SESSION),
  /** Has an `ended` event when the API no longer takes the token. */
  events: new EventTarget(),
};

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/**
 * @param {string} method
 * @param {string} path Below `/v1`.
 * @param {Options} [options]
 */
export async function send(method, path, { query = {}, body, headers } = {}) {
  const given = Object.entries(query).flatMap(([name, value]) =>
    value ? [[name, `${value}`]] : [],
  );
  const reply = await fetch(`v1${path}?${new URLSearchParams(given)}`, {
    method,
    headers: { authorization: `Bearer ${session.token()}`, ...headers },
    body: body instanceof Blob ? body : stringify(body),
    signal: method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : null,
  }).catch(() => {
    throw new Error("Tollgate did not answer. Check that it is running, and try again.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401 && !headers?.authorization)
    session.events.dispatchEvent(new Event("ended"));
  // A proxy in between answers in its own way.
  const problem = await reply.json().catch(() => ({}));
  throw new Refusal(
    reply.status,
    problem.detail ?? `The request failed with HTTP ${reply.status}.`,
  );
}

/**
 * @param {string} method
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export async function request(method, path, options) {
  return parse((await (await send(method, path, options)).text()) || "null");
}

/** @type {(path: string, query?: Query) => Promise<any>} */
export const get = (path, query) => request("GET", path, { query });
/** @type {(path: string, body?: unknown) => Promise<any>} */
export const post = (path, body) => request("POST", path, { body });
/** @type {(path: string, body: unknown) => Promise<any>} */
export const put = (path, body) => request("PUT", path, { body });
/** @type {(path: string, body: unknown) => Promise<any>} */
export const patch = (path, body) => request("PATCH", path, { body });
/** @type {(path: string) => Promise<unknown>} */
export const remove = (path) => request("DELETE", path);

/**
 * The start of a list, for a menu.
 * @param {string} path
 */
export async function choices(path) {
  return /** @type {List<any>} */ (await get(path, { limit: MAX_ITEMS })).items;
}

/**
 * A `PUT` replaces, which is never what someone who is adding a thing means.
 * @param {string} path
 * @param {unknown} body
 */
export async function create(path, body) {
  const absent = (/** @type {unknown} */ error) => {
    if (!(error instanceof Refusal && error.status === 404)) throw error;
  };
  if (await get(path).catch(absent)) throw new Error("That name is taken. Choose another.");
  return put(path, body);
}

/**
 * A `POST` that moves money. Sent again with the same body after a lost reply, it counts once.
 * @param {string} path
 */
export function postOnce(path) {
  const attempt = crypto.getRandomValues(new Uint32Array(4)).join("-");
  return (/** @type {unknown} */ body) =>
    request("POST", path, { body, headers: { "idempotency-key": attempt } });
}
