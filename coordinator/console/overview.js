// The first page: trouble, then the supervisors, then the nodes.

import { guarded } from "./actions.js";
import { sparkline } from "./chart.js";
import { h } from "./dom.js";
import { bytes, count, duration, plural, short, sum } from "./format.js";
import { store } from "./store.js";
import { rateOf, throughputOf } from "./trends.js";
import { allTroubles, troubleList } from "./troubles.js";
import { ago, badge, card, empty, heading, meter, supervisorHref, table, tile } from "./widgets.js";

/** Quiet tasks share a slot. @param {WorkerStatus} worker */
const slotsUsed = (worker) => Math.ceil(worker.slots_used ?? worker.tasks.length);

/** @param {ClusterStatus} cluster @param {SupervisorStatus[]} all */
function tiles({ members, workers, leader, term }, all) {
  const up = members.filter((member) => member.reachable).length;
  const ailing = all.filter(({ error }) => error).length;
  const running = all.filter(({ state }) => state === "running").length;
  const [used, slots] = [sum(workers.map(slotsUsed)), sum(workers.map((each) => each.slots))];
  const oldest = Math.max(0, ...all.map((each) => each.lag_seconds ?? 0));
  const unit = (/** @type {string} */ text) => h("small", {}, ` ${text}`);
  return h(
    "div.tiles",
    { "data-key": "tiles" },
    tile("Running", [running, unit(`of ${all.length}`)], ailing ? `${ailing} in trouble` : "none in trouble"),
    tile(
      "Throughput",
      [short(rateOf(...all)), unit("rows/s")],
      `${bytes(sum(all.map((each) => each.bytes)))} published`,
    ),
    tile("Lag", [short(sum(all.map((each) => each.lag ?? 0))), unit("offsets")], `oldest ${duration(oldest)}`),
    store.outage
      ? tile("Quorum", store.outage.code === "no-quorum" ? "lost" : "unknown", `${leader} led last`, "bad")
      : tile(
          "Quorum",
          [up, unit(`of ${members.length}`)],
          `${leader} leads term ${term}`,
          up < members.length ? "warn" : undefined,
        ),
    tile(
      "Slots",
      [used, unit(`of ${slots}`)],
      `on ${plural(workers.length, "worker")}`,
      workers.length ? undefined : "bad",
    ),
  );
}

/** @param {SupervisorStatus[]} all */
function supervisors(all) {
  if (!all.length)
    return empty("No supervisors yet. Apply a spec here, or run ", h("code", {}, "stoplog apply SPEC"), ".");
  const titles = ["Name", "State", "#Lag", "#Behind", "#Rows/s", "", "#Rows", "#Dead letters", "#Published"];
  return table(
    titles,
    all,
    (each) => [
      [h("a.name", { href: supervisorHref(each.name) }, each.name), h("div.muted.note", {}, each.topic)],
      h(
        "div.row",
        {},
        badge(each.state),
        each.backfills.length > 0 && badge("backfilling", "busy"),
        Boolean(each.warnings?.length) && badge("warning"),
      ),
      count(each.lag),
      duration(each.lag_seconds),
      short(rateOf(each)),
      sparkline(throughputOf(each)),
      count(each.rows),
      each.dead_letters ? h("a", { href: supervisorHref(each.name, "dead-letters") }, count(each.dead_letters)) : "0",
      ago(each.published_at),
    ],
    (each) => each.name,
  );
}

/** @param {ClusterStatus} cluster */
function members({ members, leader }) {
  const sorted = members.toSorted((a, b) => a.name.localeCompare(b.name));
  return table(["Name", "Role", "Address", "#Entries behind"], sorted, ({ name, address, voter, reachable, lag }) => [
    h("span.name", {}, name),
    badge(!reachable ? "unreachable" : name === leader ? "leader" : voter ? "follower" : "learner"),
    h("span.mono", {}, address),
    count(lag),
  ]);
}

/** @param {WorkerStatus[]} all */
function workers(all) {
  if (!all.length) return empty("No worker holds a lease.");
  return table(["Name", "Version", "Slots", "#Tasks"], all, (worker) => {
    const { name, version, slots, tasks, drained, fault } = worker;
    const used = slotsUsed(worker);
    return [
      h("div.row", {}, h("span.name", {}, name), drained && badge("drained"), fault && badge("faulty")),
      version,
      meter(used, slots),
      used < tasks.length ? `${tasks.length} in ${used} of ${slots}` : `${tasks.length} of ${slots}`,
    ];
  });
}

/** @returns {View} */
export function overview() {
  const render = () => {
    const { cluster, supervisors: all } = store;
    if (!cluster) return null;
    // A template's totals are its children's.
    const counted = all.filter(({ template }) => !template);
    const troubles = allTroubles(cluster, all);
    return [
      heading(
        ["Overview", !troubles.length && !store.outage && badge("healthy", "good")],
        ["Warehouse ", h("span.mono", {}, cluster.warehouse)],
        h("button.primary", { ...guarded(), onclick: () => location.assign("#/apply") }, "Apply a spec"),
      ),
      troubleList(troubles),
      tiles(cluster, counted),
      card("Supervisors", null, supervisors(all)),
      h("div.pair", {}, card("Coordinators", null, members(cluster)), card("Workers", null, workers(cluster.workers))),
    ];
  };
  return { title: "Overview", render };
}
