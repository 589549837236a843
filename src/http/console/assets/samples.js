// The node's recent rates, worked out from its totals. Sampling goes on while other pages are open.

import { get } from "./api.js";

const PERIOD_MS = 2000;
/** The first rate comes sooner, so that the charts do not start empty. */
const FIRST_PERIOD_MS = 500;
/** Totals that are further apart, as after a spell in a hidden tab, give no rate. */
const MAX_INTERVAL_MS = 15_000;
export const HISTORY_MS = 300_000;

/** @typedef {{time: number} & Record<string, number | undefined>} Sample */

/** Sends `sample` after each attempt. */
class Sampler extends EventTarget {
  /** @type {Sample[]} Oldest first. One with nothing but a time is a break in the lines. */
  samples = [];
  /** @type {import("./api.js").Failure | null} */
  failure = null;
  /** The node's latest totals. */
  totals = null;
  #isRunning = false;

  /** Runs until a login is asked for, which would bring up the login box at every sample. */
  async start() {
    if (this.#isRunning) return;
    this.#isRunning = true;
    do {
      if (!document.hidden) await this.#sample();
      const isFirst = this.totals && this.samples.length === 0;
      await new Promise((wake) => setTimeout(wake, isFirst ? FIRST_PERIOD_MS : PERIOD_MS));
    } while (this.failure?.status !== 401);
    this.#isRunning = false;
  }

  async #sample() {
    try {
      const totals = await get("metrics/summary");
      if (this.totals) this.samples.push(rates(this.totals, totals));
      this.samples = this.samples.filter(({ time }) => totals.time_ms - time <= HISTORY_MS);
      [this.totals, this.failure] = [totals, null];
    } catch (error) {
      this.failure = error;
    }
    this.dispatchEvent(new Event("sample"));
  }
}

export const sampler = new Sampler();

/**
 * What happened between two replies of `/metrics/summary`.
 * @returns {Sample}
 */
export function rates(before, after) {
  const time = after.time_ms;
  const elapsedMs = time - before.time_ms;
  const totals = ["produced_bytes", "produced_records", "fetched_bytes", "requests"];
  const shards = after.shard_busy_seconds.map((busy, at) => busy - before.shard_busy_seconds[at]);
  const hasRestarted =
    after.node !== before.node ||
    totals.some((name) => after[name] < before[name]) ||
    !shards.every((busy) => busy >= 0);
  if (hasRestarted || elapsedMs <= 0 || elapsedMs > MAX_INTERVAL_MS) return { time };

  const perSecond = (amount) => (amount * 1000) / elapsedMs;
  const loads = shards.map((busy) => Math.min(1, perSecond(busy)));
  const latency = (request, share) => {
    const counts = after.latency[request].map((count, at) => count - before.latency[request][at]);
    return quantile(after.latency.le_seconds, counts, share);
  };
  return {
    time,
    ...Object.fromEntries(totals.map((name) => [name, perSecond(after[name] - before[name])])),
    produce_median: latency("produce", 0.5),
    produce_p99: latency("produce", 0.99),
    fetch_median: latency("fetch", 0.5),
    fetch_p99: latency("fetch", 0.99),
    mean_load: loads.reduce((sum, load) => sum + load, 0) / loads.length,
    highest_load: Math.max(...loads),
    memory_bytes: after.memory_bytes,
  };
}

/**
 * Interpolates within a bucket, as Prometheus does. There is none without requests.
 * @param {number[]} bounds
 * @param {number[]} counts one for each bound, and one for all that is slower
 * @param {number} share
 */
function quantile(bounds, counts, share) {
  let rank = share * counts.reduce((sum, count) => sum + count, 0);
  for (const [bucket, count] of counts.entries()) {
    if (count > 0 && rank <= count) {
      const low = bounds[bucket - 1] ?? 0;
      return low + ((bounds[bucket] ?? low) - low) * (rank / count);
    }
    rank -= count;
  }
  return undefined;
}
