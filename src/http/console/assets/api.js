// Requests to the node that served the page.

const TIMEOUT_MS = 30_000;

/** @typedef {Record<string, string | number | null | undefined>} Parameters */

/** A request that failed. Its status is 0 if no reply came. */
export class Failure extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * `?a=1&b=2`, without the parameters that are empty.
 * @param {Parameters} parameters
 */
export function queryString(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/**
 * The JSON at a path beside the page.
 * @param {string} path
 * @param {Parameters} [parameters]
 * @param {AbortSignal} [signal]
 * @throws {Failure}
 */
export async function get(path, parameters = {}, signal = undefined) {
  // Not relative to the document: fetch refuses an address that has a password in it.
  const url = new URL(path + queryString(parameters), location.origin + location.pathname);
  const signals = [AbortSignal.timeout(TIMEOUT_MS), signal].filter(Boolean);
  const response = await fetch(url, { signal: AbortSignal.any(signals) }).catch(() => {
    throw new Failure(0, `No answer came from ${location.host}.`);
  });
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw new Failure(response.status, body?.message ?? `The reply was HTTP ${response.status}.`);
}
