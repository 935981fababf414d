// The leader's samples of each supervisor, and the throughput that follows from them.

import { get, now, Refusal, supervisorPath } from "./api.js";
import { isReading } from "./condition.js";
import { sum } from "./format.js";
import { store } from "./store.js";

const HOUR_MS = 60 * 60_000;
const LATELY_MS = 5 * 60_000;
/** The leader samples no more often than this. */
const SAMPLE_MS = 5_000;
/** Rows come in blocks. Each is spread over the time since the block before, or this much of it. */
const SPREAD_MAX_MS = 60_000;
const RATE_OVER_MS = 15_000;
/** A pause this many times as long as the usual one is a break, and not the wait for the next block or sample. */
const BREAK_FACTOR = 2.5;

/** @typedef {{ supervisor: string, samples: TrendSample[] }} Trend */
/** @typedef {TrendSample & { time: number }} Timed */

/** The samples that a view has loaded. It asks only for those that it lacks. */
export class Trends {
  /** @type {Map<string, Timed[]>} */
  #samples = new Map();
  #latest = 0;
  #generation = 0;
  #name;

  /** The last hour of one supervisor, or without a name the last minutes of all. @param {string} [name] */
  constructor(name) {
    this.#name = name;
  }

  async load() {
    const generation = store.generation;
    const from = now() - (this.#name ? HOUR_MS : LATELY_MS);
    if (generation === this.#generation && Math.abs(now() - this.#latest) < SAMPLE_MS) return;
    const since = generation === this.#generation ? Math.min(Math.max(this.#latest + 1, from), now()) : from;
    const trends = await this.#fetch(new Date(since).toISOString()).catch((error) => {
      // A leader of release 0.1.0 keeps none.
      if (Refusal.of(error).code !== "not-found") throw error;
      return [];
    });
    for (const { supervisor, samples } of trends) {
      const kept = this.of(supervisor).filter(({ time }) => time >= from && time < since);
      const added = samples.map((sample) => ({ ...sample, time: Date.parse(sample.at) }));
      this.#samples.set(supervisor, [...kept, ...added]);
      this.#latest = added.at(-1)?.time ?? this.#latest;
    }
    this.#generation = generation;
  }

  /** @param {string} since @returns {Promise<Trend[]>} */
  async #fetch(since) {
    if (!this.#name) return get(`v1/history?since=${since}`);
    return [{ supervisor: this.#name, samples: await get(`${supervisorPath(this.#name)}/history?since=${since}`) }];
  }

  /** @param {string} name */
  of(name) {
    return this.#samples.get(name) ?? [];
  }

  /** @param {string} name @returns {Point[]} */
  lag(name) {
    return withBreaks(this.of(name).map(({ time, lag }) => ({ time, value: lag })));
  }

  /** Rows a second, up to where the next block may still add to it. @param {SupervisorStatus} supervisor */
  throughput(supervisor) {
    const samples = this.of(supervisor.name);
    const points = samples.slice(1).map(({ time }) => ({ time, value: 0 }));
    let lastRise = 0;
    let spread = 0;
    for (let at = 1; at < samples.length; at++) {
      const rows = samples[at].published - samples[at - 1].published;
      if (rows <= 0) continue;
      let from = at - 1;
      while (from > lastRise && samples[at].time - samples[from - 1].time <= SPREAD_MAX_MS) from--;
      lastRise = at;
      spread = samples[at].time - samples[from].time;
      for (const point of points.slice(from, at)) point.value = (rows * 1000) / spread;
    }
    const waited = now() - (samples[lastRise]?.time ?? 0);
    const awaitsBlock = isReading(supervisor) && supervisor.lag !== 0 && waited < BREAK_FACTOR * spread;
    return awaitsBlock ? points.slice(0, lastRise) : points;
  }

  /** Rows a second, lately; null if that is not known. @param {SupervisorStatus} supervisor */
  rate(supervisor) {
    if (store.outage) return null;
    if (!isReading(supervisor)) return 0;
    const points = this.throughput(supervisor);
    const samples = this.of(supervisor.name);
    const last = points.at(-1);
    const age = now() - (samples.at(-1)?.time ?? 0);
    if (!last || age > BREAK_FACTOR * usualStep(samples)) return null;
    const lately = points.filter(({ time }) => time > last.time - RATE_OVER_MS);
    return sum(lately.map(({ value }) => value)) / lately.length;
  }
}

/** @param {{ time: number }[]} samples */
export function usualStep(samples) {
  const steps = samples.slice(1).map(({ time }, at) => time - samples[at].time);
  return steps.sort((a, b) => a - b)[Math.floor((steps.length - 1) / 2)] ?? SAMPLE_MS;
}

/** No line is drawn through a time without samples. @param {Point[]} points @returns {Point[]} */
function withBreaks(points) {
  const longest = BREAK_FACTOR * usualStep(points);
  return points.flatMap((point, at) =>
    at > 0 && point.time - points[at - 1].time > longest ? [{ time: point.time, value: null }, point] : point,
  );
}
