// The types of event, in the groups that the log can be filtered by.

import { store } from "./store.js";

/** @type {Record<string, string>} */
const TYPES = {
  Trouble: "halted,gap-recorded,offsets-missed,worker-left,breakers-changed",
  Publishes: "published",
  "Task starts and ends": "assigned,started,stopped",
  Changes: "supervisor-created,spec-changed,schema-changed,supervisor-suspended,supervisor-resumed,supervisor-deleted",
  Backfills: "skipped,backfill-completed,backfill-paused,backfill-resumed,breakers-changed",
  Nodes: "format-raised,members-changed,worker-joined,worker-left,worker-drained,worker-undrained",
  Upkeep: "projected,compacted,dead-letters-retried,segments-expired,files-condemned,files-deleted",
};
/** A cluster in format 1 has none of these, and may have a leader that refuses their names. @type {Record<string, string>} */
const TYPES_OF_FORMAT_2 = {
  Trouble: "worker-faulted,table-halted,files-checked,reread-abandoned",
  "Task starts and ends": "share-changed",
  Changes: "supervisor-undeleted,first-matches-found,tasks-scaled",
  Nodes: "worker-faulted,worker-recovered",
  Upkeep: "rewrite-requested,reread-requested,reread-finished,purge-requested,purged",
  Erases: "erase-requested,files-searched,erase-settled,erase-held,erase-ended",
  "Keyed tables": "resolved,table-emptied",
  Catalogs: "table-attached,table-fitted,committed,files-released,table-halted,table-accepted",
};

/** Each group's types, with its name. */
export function typeChoices() {
  const later = (store.cluster?.format ?? 1) >= 2 ? TYPES_OF_FORMAT_2 : {};
  const names = Object.keys({ ...TYPES, ...later });
  return names.map((name) => {
    const types = [TYPES[name], later[name]].filter(Boolean);
    return [types.join(","), name];
  });
}
