// The coordinators and the workers, and how far an upgrade has come.

import { askingButton } from "./actions.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { store } from "./store.js";
import { badge, card, empty, meter, table } from "./widgets.js";

/** Quiet tasks share a slot. @param {WorkerStatus} worker */
export const slotsUsed = (worker) => Math.ceil(worker.slots_used ?? worker.tasks.length);

/** @param {ClusterStatus["members"][number]} member @param {ClusterStatus["leader"]} leader */
function roleOf({ name, voter, reachable }, leader) {
  if (!reachable) return "unreachable";
  if (name === leader) return "leader";
  return voter ? "follower" : "learner";
}

/** @param {ClusterStatus} cluster */
function members({ members, leader }) {
  const sorted = members.toSorted((a, b) => a.name.localeCompare(b.name));
  return table(["Name", "Role", "Version", "#Entries behind"], sorted, (member) => {
    const { name, address, version, lag } = member;
    return [
      [h("div.name.clipped", { title: name }, name), h("div.mono.muted.note", {}, address)],
      badge(roleOf(member, leader)),
      version ?? "–",
      count(lag),
    ];
  });
}

/** @param {WorkerStatus[]} all */
function workers(all) {
  if (!all.length) return empty("No worker holds a lease.");
  return table(["Name", "Version", "Slots", "#Tasks"], all, (worker) => {
    const { name, version, slots, tasks, drained, fault } = worker;
    const used = slotsUsed(worker);
    const title = h("span.name.clipped", { title: name }, name);
    return [
      h("div.row", {}, title, drained && badge("drained"), fault && badge("faulty")),
      version,
      meter(used, slots),
      used < tasks.length ? `${tasks.length} in ${used} of ${slots}` : `${tasks.length} of ${slots}`,
    ];
  });
}

/** @param {ClusterStatus} cluster */
export function nodes(cluster) {
  const cards = [card("Coordinators", null, members(cluster)), card("Workers", null, workers(cluster.workers))];
  return h("div.pair", {}, cards);
}

/** Nothing, once the cluster is in the newest format that this coordinator knows. @param {ClusterStatus} cluster */
export function upgrade({ format = 1, members, workers }) {
  const newest = store.node?.format ?? format;
  if (format >= newest) return null;
  // A leader of release 0.1.0 tells only each node's version.
  const isReady = (/** @type {{ format?: number | null, version?: string | null }} */ node) =>
    (node.format ?? 1) >= newest || node.version === store.node?.version;
  const holdingBack = [
    ...members.filter((member) => !member.reachable || !isReady(member)),
    ...workers.filter((worker) => !isReady(worker)),
  ].map(({ name }) => name);
  const now = `The cluster is in format ${format}, so its nodes can be rolled back, and newer features are refused. `;
  const next = holdingBack.length
    ? `Format ${newest} waits for these nodes to run this release: ${holdingBack.join(", ")}.`
    : `Every node is ready for format ${newest}.`;
  const raise = askingButton(
    "Raise the format",
    `Raise the cluster to format ${newest}?`,
    "This cannot be undone: no node can go back to an earlier release afterwards.",
    [{ label: "Raise", path: "v1/cluster/upgrade", done: `The cluster is in format ${newest}`, danger: true }],
    "small",
  );
  return card("Upgrade", !holdingBack.length && raise, h("p.body", {}, now, next));
}
