// What needs a person, worst first, and what they can do about it.

import { isBehind, isHeld, waitsOf } from "./condition.js";
import { h } from "./dom.js";
import { count, duration, plural, sum } from "./format.js";
import { callout, supervisorHref, withCode } from "./widgets.js";

/** @typedef {{ tone: Tone, title: string, lines: { cause: string, help?: string }[] }} Trouble */
/** @typedef {Trouble & { supervisors: SupervisorStatus[] }} SharedTrouble */

const UNFOLDED_MAX = 5;

/** @type {Record<string, string>} */
const WAITS = {
  slot: "No worker has a free slot for one of its tasks. Start a worker, or raise `slots`.",
  broker: "Kafka is not answering, and calls are being retried.",
  warehouse: "The warehouse is not answering, and calls are being retried.",
  catalog: "The Iceberg catalog is failing, and calls are being retried.",
  registry: "The schema registry is not answering, and calls are being retried.",
};

/** @param {Tone} tone @param {string} title @param {string | null} cause @returns {Trouble} */
const trouble = (tone, title, cause) => ({ tone, title, lines: [{ cause: cause ?? "" }] });

/** @param {SupervisorStatus} supervisor @returns {Trouble[]} */
function troublesOfIngestion(supervisor) {
  const { state, error, problems = [] } = supervisor;
  if (state === "halted") return [trouble("bad", "is halted, and waits for a person", error)];
  const title = state === "unhealthy" ? "is unhealthy" : "has a problem";
  if (problems.length) {
    const lines = problems.map(({ node, cause, help }) => ({ cause: node ? `On ${node}: ${cause}` : cause, help }));
    return [{ tone: "warn", title, lines }];
  }
  if (state === "unhealthy") return [trouble("warn", title, error)];
  const found = waitsOf(supervisor).map((wait) => trouble("warn", `is waiting on a ${wait}`, WAITS[wait]));
  const held = supervisor.tasks.filter(isHeld).map((task) => task.id);
  if (held.length) {
    found.push(trouble("warn", "is paused", `An operator has paused ${held.join(", ")}, which reads nothing more.`));
  }
  if (state === "running" && isBehind(supervisor)) {
    const cause = `Its oldest unread record is ${duration(supervisor.lag_seconds)} old. It may need more tasks.`;
    found.push(trouble("warn", "is behind", cause));
  }
  return found;
}

/** @param {SupervisorStatus} supervisor @returns {SharedTrouble[]} */
export function troublesOf(supervisor) {
  const { warnings = [], gaps, epoch } = supervisor;
  const found = troublesOfIngestion(supervisor);
  for (const warning of warnings) found.push(trouble("idle", "has a warning", warning));
  const lost = sum(gaps.filter((gap) => gap.epoch === epoch).map((gap) => gap.end - gap.start));
  if (lost) {
    const cause = `Its table lacks ${plural(lost, "offset")} that expired or were passed over by a reset.`;
    found.push(trouble("idle", "has gaps", cause));
  }
  return found.map((each) => ({ ...each, supervisors: [supervisor] }));
}

/** @param {ClusterStatus} cluster @param {boolean} hasWork @returns {Trouble[]} */
function troublesOfNodes(cluster, hasWork) {
  const found = [];
  const voters = cluster.members.filter((member) => member.voter);
  const spare = voters.filter((member) => member.reachable).length - (Math.floor(voters.length / 2) + 1);
  const margin = spare > 0 ? `The quorum survives the loss of ${count(spare)} more.` : "One more loss ends the quorum.";
  for (const { name, address } of cluster.members.filter((member) => !member.reachable)) {
    found.push(trouble("warn", `Coordinator ${name} is unreachable`, `${address} is silent. ${margin}`));
  }
  if (cluster.workers.every((worker) => worker.drained || worker.fault)) {
    const cause = "Nothing is ingested until one is started with `stoplog worker`, undrained or mended.";
    found.push(trouble(hasWork ? "bad" : "warn", "No worker can take tasks", cause));
  }
  for (const { name, fault } of cluster.workers) {
    if (fault) found.push(trouble("warn", `Worker ${name} takes no tasks`, fault));
  }
  if (cluster.archive_error) found.push(trouble("warn", "Events are not being archived", cluster.archive_error));
  return found;
}

/** Troubles are equal if they differ only in names and numbers. @param {SharedTrouble} found */
function kindOf({ title, lines, supervisors: [{ name, topic }] }) {
  const isGeneric = (/** @type {string} */ word) => word !== name && word !== topic && !/\d/.test(word);
  const causes = lines.map(({ cause }) =>
    cause
      .split(/[^\w.-]+/)
      .filter(isGeneric)
      .join(" "),
  );
  return [title, ...new Set(causes)].join("\n");
}

/** The nodes' come first, since they cause many of the others. @param {ClusterStatus} cluster @param {SupervisorStatus[]} supervisors */
export function allTroubles(cluster, supervisors) {
  /** @type {Map<string, SharedTrouble>} */
  const kinds = new Map();
  // Gaps and warnings hold nothing up, and may stay for ever.
  for (const found of supervisors.flatMap(troublesOf).filter(({ tone }) => tone !== "idle")) {
    const equal = kinds.get(kindOf(found));
    if (equal) equal.supervisors.push(...found.supervisors);
    else kinds.set(kindOf(found), found);
  }
  const ofSupervisors = [...kinds.values()].sort((a, b) => Number(b.tone === "bad") - Number(a.tone === "bad"));
  const ofNodes = troublesOfNodes(cluster, supervisors.length > 0).map((each) => ({ ...each, supervisors: [] }));
  return [...ofNodes, ...ofSupervisors];
}

/** @param {SharedTrouble} shared */
function troubleCallout({ tone, title, lines, supervisors }) {
  const [first, ...others] = supervisors.map(({ name }) => h("a", { href: supervisorHref(name) }, name));
  const detail = lines.map(({ cause, help }) => [
    h("div", {}, withCode(cause)),
    help && h("div.muted", {}, withCode(help)),
  ]);
  const alike =
    others.length > 0 &&
    h("details", {}, h("summary", {}, `The same for ${count(others.length)} more`), h("div.row.wrap", {}, others));
  return callout(tone, [first && [first, " "], title], detail, alike);
}

/** @param {SharedTrouble[]} troubles */
export function troubleList(troubles) {
  if (!troubles.length) return null;
  const items = troubles.map(troubleCallout);
  const rest = items.splice(UNFOLDED_MAX);
  const folded = h("details", {}, h("summary", {}, `${count(rest.length)} more`), h("div.stack.tight", {}, rest));
  const props = { "aria-label": "Needs attention", "data-key": "troubles" };
  return h("section.stack.tight", props, items, rest.length > 0 && folded);
}
