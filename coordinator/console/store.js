// What is known about the cluster, and the poll that keeps it current.

import { get, now, Refusal, supervisorPath } from "./api.js";

const POLL_MS = 2_000;
/** A status that was asked for longer ago than this is not shown as live. */
const FRESH_FOR_MS = 6_000;
const WATCH_MS = 500;
const STALE = new Refusal("stale", `${location.host} is slow to answer, or has stopped`);

export const store = {
  /** @type {Session | null} */ session: null,
  /** @type {NodeStatus | null} */ node: null,
  /** @type {ClusterStatus | null} */ cluster: null,
  /** @type {SupervisorStatus[]} */ supervisors: [],
  /** The child of a fan-in that the view is about, since the list has none. @type {SupervisorStatus | null} */
  child: null,
  /** Why the last poll failed. @type {Refusal | null} */ failure: null,
  /** Why the view could not load its own part. @type {Refusal | null} */ viewError: null,
  /** @type {View | null} */ view: null,
  /** When the status was asked for, by this browser's clock. */
  askedAt: Date.now(),
  /** The same moment, by the coordinator's clock. */
  asOf: 0,
  /** Rises whenever the cluster may have been restored, which makes all that was loaded before doubtful. */
  generation: 0,
  redraw: () => {},

  /** Why the rest is out of date. */
  get outage() {
    return this.failure ?? (Math.abs(Date.now() - this.askedAt) > FRESH_FOR_MS ? STALE : null);
  },
};

/**
 * Runs `work` when asked, and never twice at once, so an old answer cannot replace a newer one.
 * The promise resolves once a run that began after the call has ended.
 * @param {() => Promise<void>} work
 */
function oneAtATime(work) {
  let last = Promise.resolve();
  let isQueued = false;
  const run = () => {
    isQueued = false;
    return work();
  };
  return () => {
    if (!isQueued) last = last.then(run, run);
    isQueued = true;
    return last;
  };
}

/** @param {ClusterStatus} cluster */
function mayBeRestored({ id, head, term }) {
  const known = store.cluster;
  return store.failure !== null || id !== known?.id || term !== known.term || head.seq < known.head.seq;
}

/** @param {SupervisorStatus[]} supervisors @param {string} name */
export const isFanInChild = (supervisors, name) =>
  supervisors.some(({ template, topics = [] }) => !template && topics.some((topic) => topic.supervisor === name));

async function poll() {
  const askedAt = Date.now();
  const asOf = now();
  // These two are answered without a quorum too.
  const local = Promise.all([get("console/session"), get("v1/node")]).then(([session, node]) => {
    Object.assign(store, { session, node });
  });
  try {
    const [cluster, supervisors] = await Promise.all([get("v1/cluster"), get("v1/supervisors"), local]);
    const name = store.view?.supervisor ?? "";
    const child = isFanInChild(supervisors, name) ? await get(supervisorPath(name)) : null;
    if (mayBeRestored(cluster)) store.generation += 1;
    Object.assign(store, { cluster, supervisors, child, failure: null, askedAt, asOf });
  } catch (error) {
    await local.catch(() => {});
    store.failure = Refusal.of(error);
    if (needsToken()) Object.assign(store, { session: null, cluster: null, supervisors: [], child: null });
  }
}

/** Loads the view's own part. A slow one holds up neither the status nor the next view. */
export let reloadView = async () => {};

/** @param {View} view */
export function show(view) {
  Object.assign(store, { view, viewError: null });
  reloadView = oneAtATime(async () => {
    if (store.view !== view || store.failure || !store.cluster || !view.load) return;
    const failure = await view.load().then(() => null, Refusal.of);
    if (store.view === view) store.viewError = failure;
    store.redraw();
  });
  reloadView();
}

let timer = 0;

/** Polls now, and from then on. */
export const refresh = oneAtATime(async () => {
  clearTimeout(timer);
  await poll();
  timer = setTimeout(refresh, POLL_MS);
  reloadView();
  store.redraw();
});

/** A status grows old without any event to say so, so a timer redraws the page. */
export function watchAge() {
  setInterval(() => store.outage && store.redraw(), WATCH_MS);
  document.addEventListener("visibilitychange", () => {
    store.redraw();
    refresh();
  });
}

export const needsToken = () => ["unauthenticated", "forbidden"].includes(store.failure?.code ?? "");
