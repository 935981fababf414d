// The first page: trouble, then the supervisors, then the nodes.

import { guarded } from "./actions.js";
import { queryOf } from "./api.js";
import { sparkline } from "./chart.js";
import { conditionOf, isInTrouble, lagOf, shownCondition, worstFirst } from "./condition.js";
import { h } from "./dom.js";
import { bytes, count, duration, plural, short, sum, sumIfKnown, words } from "./format.js";
import { Listing } from "./listing.js";
import { nodes, slotsUsed, upgrade } from "./nodes.js";
import { store } from "./store.js";
import { Trends } from "./trends.js";
import { allTroubles, troubleList } from "./troubles.js";
import { ago, badge, card, empty, heading, nameLink, supervisorHref, tile } from "./widgets.js";

const unit = (/** @type {string} */ text) => h("small", {}, ` ${text}`);

/** Those that should be reading, and whose lag has not been seen. @param {SupervisorStatus[]} all */
const unseen = (all) => all.filter((each) => lagOf(each) === null && !["suspended", "completed"].includes(each.state));

/** @param {SupervisorStatus[]} all */
function runningTile(all) {
  if (store.outage) return tile("Running", ["–", unit(`of ${all.length}`)], "not known now");
  const running = all.filter((each) => conditionOf(each) === "running").length;
  const troubled = all.filter(isInTrouble).length;
  const unknown = unseen(all).length;
  const note = troubled ? `${troubled} in trouble` : unknown ? `${unknown} not seen yet` : "none in trouble";
  return tile("Running", [running, unit(`of ${all.length}`)], note, troubled ? "warn" : undefined);
}

/** @param {SupervisorStatus[]} all */
function lagTile(all) {
  const unknown = unseen(all).length;
  if (unknown) return tile("Lag", "unknown", `for ${plural(unknown, "supervisor")}`);
  const oldest = Math.max(0, ...all.map((each) => each.lag_seconds ?? 0));
  return tile("Lag", [short(sum(all.map((each) => each.lag ?? 0))), unit("offsets")], `oldest ${duration(oldest)}`);
}

/** @param {ClusterStatus} cluster */
function quorumTile({ members, leader, term }) {
  const { outage } = store;
  if (outage) return tile("Quorum", outage.code === "no-quorum" ? "lost" : "unknown", `${leader} led last`, "bad");
  const up = members.filter((member) => member.reachable).length;
  const tone = up < members.length ? "warn" : undefined;
  return tile("Quorum", [up, unit(`of ${members.length}`)], `${leader} leads term ${term}`, tone);
}

/** @param {ClusterStatus} cluster @param {SupervisorStatus[]} all @param {Trends} trends */
function tiles(cluster, all, trends) {
  const { workers } = cluster;
  const used = sum(workers.map(slotsUsed));
  const slots = sum(workers.map((each) => each.slots));
  const rate = sumIfKnown(all.map((each) => trends.rate(each)));
  const ofWorkers = `on ${plural(workers.length, "worker")}`;
  return h(
    "div.tiles",
    { "data-key": "tiles" },
    runningTile(all),
    tile("Throughput", [short(rate), unit("rows/s")], `${bytes(sum(all.map((each) => each.bytes)))} published`),
    lagTile(all),
    quorumTile(cluster),
    tile("Slots", [used, unit(`of ${slots}`)], ofWorkers, workers.length ? undefined : "bad"),
  );
}

/** @param {SupervisorStatus} supervisor */
function marks(supervisor) {
  const { backfills, warnings = [] } = supervisor;
  const condition = shownCondition(supervisor);
  const all = [condition, backfills.length > 0 && "backfilling", warnings.length > 0 && "warning"];
  return all.filter((mark) => mark !== false).map(words);
}

/** @param {SupervisorStatus} supervisor */
function kindOf({ template, several_topics, table }) {
  const mapping = template ? "a table per topic" : several_topics && "several topics";
  return [mapping, table.key?.length && "keyed", table.catalog && `in ${table.catalog.name}`].filter(Boolean);
}

/** @param {SupervisorStatus} supervisor */
function nameCell(supervisor) {
  const { name, topic } = supervisor;
  const note = [...kindOf(supervisor), topic].join(" · ");
  return [nameLink(name, supervisorHref(name)), h("div.muted.note", { title: note }, note)];
}

/** @param {SupervisorStatus} supervisor */
function stateCell(supervisor) {
  const badges = marks(supervisor).map((mark) => badge(mark));
  return h("div.row", {}, badges);
}

/** @param {SupervisorStatus} supervisor */
const deadLettersCell = ({ name, dead_letters }) =>
  dead_letters ? h("a", { href: supervisorHref(name, "dead-letters") }, count(dead_letters)) : "0";

/** @param {Trends} trends @returns {import("./listing.js").Column<SupervisorStatus>[]} */
const columns = (trends) => [
  { title: "Name", cell: nameCell, value: (each) => each.name },
  { title: "State", cell: stateCell },
  { title: "#Lag", cell: (each) => count(lagOf(each)), value: lagOf },
  { title: "#Behind", cell: (each) => duration(each.lag_seconds), value: (each) => each.lag_seconds },
  { title: "#Rows/s", cell: (each) => short(trends.rate(each)), value: (each) => trends.rate(each) },
  { title: "", cell: (each) => sparkline(trends.throughput(each)) },
  { title: "#Rows", cell: (each) => count(each.rows), value: (each) => each.rows },
  { title: "#Dead letters", cell: deadLettersCell, value: (each) => each.dead_letters },
  { title: "#Published", cell: (each) => ago(each.published_at) },
];

/** @param {URLSearchParams} query @returns {View} */
export function overview(query) {
  const trends = new Trends();
  const list = new Listing(
    columns(trends),
    (each) => each.name,
    (each) => [each.name, each.topic, ...marks(each), ...kindOf(each)].join(" "),
  );
  list.search = query.get("search") ?? "";
  list.sort = query.get("sort") ?? "";
  list.onchange = () => history.replaceState(null, "", `#/?${queryOf({ search: list.search, sort: list.sort })}`);

  const render = () => {
    const { cluster, supervisors: all, outage } = store;
    if (!cluster) return null;
    // A template's totals are its children's.
    const counted = all.filter(({ template }) => !template);
    const troubles = allTroubles(cluster, all);
    const isHealthy = !outage && !troubles.length && !unseen(counted).length;
    const none = "No supervisors yet. A supervisor copies a topic into a table; press New supervisor to make one.";
    return [
      heading(
        ["Overview", isHealthy && badge("healthy", "good")],
        ["Warehouse ", h("span.mono", {}, cluster.warehouse)],
        h("button", { ...guarded(), onclick: () => location.assign("#/apply") }, "Apply a spec"),
        h("button.primary", { ...guarded(), onclick: () => location.assign("#/new") }, "New supervisor"),
      ),
      troubleList(troubles),
      tiles(cluster, counted, trends),
      upgrade(cluster),
      all.length
        ? card("Supervisors", list.searchBox("Name, topic or state"), list.render(worstFirst(all)))
        : card("Supervisors", null, empty(none)),
      nodes(cluster),
    ];
  };
  return { title: "Overview", load: () => trends.load(), render };
}
