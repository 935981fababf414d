// Recent lag and throughput. Lag is not in the log, so it is sampled; throughput comes from `published` events.

import { now, readEvents } from "./api.js";
import { sum } from "./format.js";

const WINDOW_MS = 15 * 60_000;
const WINDOW_MIN_MS = 60_000;
const SEED_EVENTS = 5_000;
const BUCKETS = 60;
/** A block's rows are spread over the time since the partition's last block, or this much of it. */
const SPREAD_MAX_MS = 90_000;
const SPREAD_FIRST_MS = 5_000;
const RATE_OVER_MS = 30_000;

/** @typedef {{ from: number, to: number, rows: number }} Block */
/** @typedef {{ id: number, lag: Point[], blocks: Block[], last: Map<string, number> }} Trend */

/** @type {Map<string, Trend>} */
let trends = new Map();
let followed = { cluster: "", through: 0 };

/** @param {Trend} trend @param {LogEvent} event */
function addBlock(trend, event) {
  const to = Date.parse(event.time);
  for (const [partition, { rows }] of Object.entries(event.spans ?? {})) {
    const key = `${event.supervisor}/${event.flow}/${partition}`;
    const last = trend.last.get(key) ?? to - SPREAD_FIRST_MS;
    trend.last.set(key, to);
    if (rows) trend.blocks.push({ from: Math.min(Math.max(last, to - SPREAD_MAX_MS), to - 1), to, rows });
  }
}

/** @param {ClusterStatus} cluster @param {SupervisorStatus[]} supervisors */
export async function record(cluster, supervisors) {
  if (followed.cluster !== cluster.id) {
    followed = { cluster: cluster.id, through: 0 };
    trends.clear();
  }
  const [time, before] = [now(), trends];
  trends = new Map();
  for (const { name, id, lag } of supervisors) {
    const known = before.get(name);
    /** @type {Trend} */
    const trend = known?.id === id ? known : { id, lag: [], blocks: [], last: new Map() };
    if (lag !== null) trend.lag.push({ time, value: lag });
    trend.lag = trend.lag.filter((point) => point.time > time - WINDOW_MS);
    trend.blocks = trend.blocks.filter((block) => block.to > time - WINDOW_MS);
    trends.set(name, trend);
  }
  const after = Math.max(followed.through, cluster.head.seq - SEED_EVENTS);
  const { events, through } = await readEvents({ after, type: "published", limit: SEED_EVENTS });
  followed.through = through;
  const parents = new Map(
    supervisors.flatMap(({ name, topics = [] }) => topics.map((each) => [each.supervisor, name])),
  );
  for (const event of events.filter((each) => Date.parse(each.time) > time - WINDOW_MS)) {
    for (const name of [event.supervisor, parents.get(event.supervisor ?? "")]) {
      const trend = trends.get(name ?? "");
      if (trend) addBlock(trend, event);
    }
  }
}

/** @param {SupervisorStatus} supervisor */
export const lagOf = (supervisor) => trends.get(supervisor.name)?.lag ?? [];

/** @param {Block[]} blocks @param {number} from @param {number} to */
function rowsPerSecond(blocks, from, to) {
  let rows = 0;
  for (const block of blocks) {
    rows += (block.rows * Math.max(0, Math.min(to, block.to) - Math.max(from, block.from))) / (block.to - block.from);
  }
  return (rows * 1000) / (to - from);
}

/** Rows still to be published belong after this time, so a later rate would be too low. @param {SupervisorStatus} supervisor */
function settledThrough(supervisor) {
  const trend = trends.get(supervisor.name);
  const time = trend?.lag.at(-1)?.time ?? now();
  const pending = supervisor.state === "running" ? supervisor.partitions.filter(({ lag }) => lag) : [];
  const lasts = pending.map(({ partition }) => trend?.last.get(`${supervisor.name}/live/${partition}`) ?? 0);
  return Math.min(time, ...lasts.filter((last) => last > time - SPREAD_MAX_MS));
}

/** @param {SupervisorStatus} supervisor */
const blocksOf = (supervisor) => trends.get(supervisor.name)?.blocks ?? [];

/** Rows a second, lately. @param {SupervisorStatus[]} supervisors */
export function rateOf(...supervisors) {
  return sum(
    supervisors.map((supervisor) => {
      const [blocks, to] = [blocksOf(supervisor), settledThrough(supervisor)];
      return rowsPerSecond(blocks, Math.min(Math.max(to - RATE_OVER_MS, blocks[0]?.from ?? 0), to - 1000), to);
    }),
  );
}

/** Rows a second, over time. @param {SupervisorStatus} supervisor @returns {Point[]} */
export function throughputOf(supervisor) {
  const [blocks, to] = [blocksOf(supervisor), settledThrough(supervisor)];
  const width = Math.min(Math.max(to - (blocks[0]?.from ?? to), WINDOW_MIN_MS), WINDOW_MS);
  // Buckets lie on whole multiples of their length, so that the line slides and does not wobble.
  const step = Math.ceil(width / BUCKETS / 1000) * 1000;
  const length = Math.ceil(width / step);
  return Array.from({ length }, (_, index) => {
    const time = (Math.floor(to / step) - (length - 1 - index)) * step;
    return { time, value: rowsPerSecond(blocks, time - step, time) };
  });
}
