// Where a supervisor's table is, with its files and its snapshots.

import { supervisorPath } from "./api.js";
import { h } from "./dom.js";
import { bytes, count, moment, plural } from "./format.js";
import { Loaded } from "./loaded.js";
import { repairer } from "./repair.js";
import { badge, card, empty, eventLink, facts, fileName, table } from "./widgets.js";

const SHOWN_MAX = 25;

/** @param {SupervisorStatus} supervisor */
function summary({ table: status }) {
  const { catalog, identifier, location, behind, key = [], unresolved = 0, deleted_rows = 0, to_rewrite } = status;
  const mono = (/** @type {string} */ text) => text && h("span.mono", {}, text);
  const changes = `${plural(unresolved, "change")} to apply; its files hide ${plural(deleted_rows, "deleted row")}`;
  const pairs = facts([
    ["Name", mono([...identifier.namespace, identifier.name].join("."))],
    ["Catalog", catalog ? [catalog.name, " ", mono(catalog.uri)] : "Stoplog's own"],
    ["Location", mono(location)],
    ["Key", mono(key.join(", "))],
    ["Changes", key.length > 0 && changes],
    ["Readers", behind ? `do not see its last ${plural(behind, "change")} yet` : "see all that is published"],
    ["Rewrite", to_rewrite ? `${plural(to_rewrite, "file")} to go` : null],
  ]);
  return card("Table", null, h("div.body", {}, pairs));
}

/** @param {SegmentStatus[]} segments */
function fileTable(segments) {
  return table(["File", "#Rows", "#Deleted", "#Size", "Added", "#Event"], segments.toReversed(), (segment) => [
    fileName(segment.path),
    count(segment.rows),
    count(segment.deleted_rows ?? 0),
    bytes(segment.bytes),
    moment(segment.added_at ?? null),
    eventLink(segment.seq),
  ]);
}

/** @param {SnapshotStatus[]} snapshots */
function snapshotTable(snapshots) {
  const titles = ["Snapshot", "Time", "Operation", "#Rows added", "#Files", "#Event"];
  return table(titles, snapshots, ({ id, at, current, summary }) => [
    h("div.row", {}, h("span.mono", {}, id), current && badge("current", "busy")),
    moment(at),
    summary.operation,
    count(Number(summary["added-records"] ?? 0)),
    count(summary["total-data-files"] ? Number(summary["total-data-files"]) : null),
    summary["stoplog.seq"] ? eventLink(summary["stoplog.seq"]) : "another writer's",
  ]);
}

/** @template T @param {string} title @param {Loaded<T[]>} loaded @param {(items: T[]) => Child} draw @param {string} [total] */
function newest(title, { value, asOf }, draw, total = "") {
  if (!value?.length) return card(title, null, empty(value ? "None yet." : "Loading…"));
  return card(title, `the newest ${count(value.length)}${total}, ${asOf}`, draw(value));
}

/** @param {string} name @returns {Tab} */
export function filesTab(name) {
  /** @type {Loaded<SegmentStatus[]>} */
  const segments = new Loaded(`${supervisorPath(name)}/segments?limit=${SHOWN_MAX}`);
  /** @type {Loaded<SnapshotStatus[]>} */
  const snapshots = new Loaded(`${supervisorPath(name)}/snapshots?limit=${SHOWN_MAX}`);
  const repair = repairer(name);
  return {
    async load({ table }) {
      // Others may commit to an outside table at any time.
      await Promise.all([segments.load(), snapshots.load(table.catalog ? undefined : (table.metadata ?? ""))]);
    },
    render: (status) => [
      summary(status),
      repair(status),
      newest("Files", segments, fileTable, ` of ${count(status.table.segments)}`),
      newest("Snapshots", snapshots, snapshotTable),
    ],
  };
}
