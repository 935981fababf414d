// What is known about the cluster, and the poll that keeps it current.

import { get, now, Refusal } from "./api.js";
import { record } from "./trends.js";

const POLL_MS = 2_000;
const STATES_WORST_FIRST = ["halted", "unhealthy", "pending", "running", "suspended", "completed"];

export const store = {
  /** @type {Session | null} */ session: null,
  /** @type {NodeStatus | null} */ node: null,
  /** @type {ClusterStatus | null} */ cluster: null,
  /** @type {SupervisorStatus[]} */ supervisors: [],
  /** Why the rest is out of date. @type {Refusal | null} */ outage: null,
  /** Why the view could not load its own part. @type {Refusal | null} */ viewError: null,
  /** @type {View | null} */ view: null,
  heardAt: 0,
  redraw: () => {},
};

/** @param {SupervisorStatus} supervisor */
const rank = (supervisor) => STATES_WORST_FIRST.indexOf(supervisor.state);

async function poll() {
  try {
    [store.session, store.node] = await Promise.all([get("console/session"), get("v1/node")]);
    /** @type {[ClusterStatus, SupervisorStatus[]]} */
    const [cluster, supervisors] = await Promise.all([get("v1/cluster"), get("v1/supervisors")]);
    // Charts go without their newest part sooner than the page goes without its status.
    await record(cluster, supervisors).catch(console.warn);
    supervisors.sort((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name));
    Object.assign(store, { cluster, supervisors, outage: null, heardAt: now() });
  } catch (error) {
    store.outage = Refusal.of(error);
    if (needsToken()) Object.assign(store, { session: null, cluster: null, supervisors: [] });
    return;
  }
  store.redraw();
  const { view } = store;
  const failure = await view?.load?.().then(() => null, Refusal.of);
  if (store.view === view) store.viewError = failure ?? null;
}

let timer = 0;
let polling = false;
let wanted = false;

/** Polls now, and from then on. Polls never overlap, so an old answer cannot replace a newer one. */
export async function refresh() {
  wanted = true;
  if (polling) return;
  clearTimeout(timer);
  polling = true;
  try {
    while (wanted) {
      wanted = false;
      await poll();
      store.redraw();
    }
  } finally {
    polling = false;
    timer = setTimeout(refresh, POLL_MS);
  }
}

export const needsToken = () => ["unauthenticated", "forbidden"].includes(store.outage?.code ?? "");
