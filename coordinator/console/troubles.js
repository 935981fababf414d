// What needs a person, worst first, and what they can do about it.

import { h } from "./dom.js";
import { count, plural, sum } from "./format.js";
import { callout, supervisorHref } from "./widgets.js";

/** @typedef {{ tone: Tone, supervisor?: string, title: string, detail: Child }} Trouble */

/** @type {Record<string, string>} */
const WAITS = {
  slot: "No worker has a free slot for one of its tasks. Start a worker, or raise `slots`.",
  broker: "Kafka is not answering, and calls are being retried.",
  warehouse: "The warehouse is not answering, and calls are being retried.",
  catalog: "The Iceberg catalog is failing, and calls are being retried.",
  registry: "The schema registry is not answering, and calls are being retried.",
};

/** @param {SupervisorStatus} supervisor @returns {Trouble[]} */
function obstacles({ state, error, waiting_on, problems = [] }) {
  if (state === "halted") return [{ tone: "bad", title: "is halted, and waits for a person", detail: error }];
  const title = state === "unhealthy" ? "is unhealthy" : "has a problem";
  if (problems.length) {
    const lines = problems.map(({ node, cause, help }) => [
      h("div", {}, node && `On ${node}: `, withCode(cause)),
      h("div.muted", {}, withCode(help)),
    ]);
    return [{ tone: "warn", title, detail: lines }];
  }
  if (state === "unhealthy") return [{ tone: "warn", title, detail: error }];
  const waits = waiting_on.filter((wait) => wait in WAITS);
  return waits.map((wait) => ({ tone: "warn", title: `is waiting on a ${wait}`, detail: WAITS[wait] }));
}

/** @param {SupervisorStatus} supervisor @returns {Trouble[]} */
export function troublesOf(supervisor) {
  const { name, warnings = [], gaps, epoch } = supervisor;
  const found = obstacles(supervisor);
  for (const detail of warnings) found.push({ tone: "idle", title: "has a warning", detail });
  const lost = sum(gaps.filter((gap) => gap.epoch === epoch).map((gap) => gap.end - gap.start));
  if (lost) {
    const detail = `Its table lacks ${plural(lost, "offset")} that expired or were passed over by a reset.`;
    found.push({ tone: "idle", title: "has gaps", detail });
  }
  return found.map((trouble) => ({ ...trouble, supervisor: name }));
}

/** @param {ClusterStatus} cluster @param {SupervisorStatus[]} supervisors @returns {Trouble[]} */
export function allTroubles(cluster, supervisors) {
  // Gaps and warnings hold nothing up, and may stay for ever.
  const found = supervisors.flatMap(troublesOf).filter((trouble) => trouble.tone !== "idle");
  for (const { name, fault } of cluster.workers) {
    if (fault) found.push({ tone: "warn", title: `Worker ${name} takes no tasks`, detail: fault });
  }
  if (cluster.workers.every((worker) => worker.drained || worker.fault)) {
    const detail = "Nothing is ingested until one is started with `stoplog worker`, undrained or mended.";
    found.unshift({ tone: supervisors.length ? "bad" : "warn", title: "No worker can take tasks", detail });
  }
  const voters = cluster.members.filter((member) => member.voter);
  const spare = voters.filter((member) => member.reachable).length - (Math.floor(voters.length / 2) + 1);
  for (const { name, address } of cluster.members.filter((member) => !member.reachable)) {
    const margin =
      spare > 0 ? `The quorum survives the loss of ${count(spare)} more.` : "One more loss ends the quorum.";
    found.push({
      tone: "warn",
      title: `Coordinator ${name} is unreachable`,
      detail: `${address} is silent. ${margin}`,
    });
  }
  if (cluster.archive_error) {
    found.push({ tone: "warn", title: "Events are not being archived", detail: cluster.archive_error });
  }
  return found.sort((a, b) => Number(b.tone === "bad") - Number(a.tone === "bad"));
}

/** Messages put commands between backticks. @param {Child} text */
function withCode(text) {
  return typeof text === "string"
    ? text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part))
    : text;
}

/** @param {Trouble[]} troubles */
export function troubleList(troubles) {
  const items = troubles.map(({ tone, supervisor, title, detail }) => {
    const subject = supervisor && [h("a", { href: supervisorHref(supervisor) }, supervisor), " "];
    return callout(tone, [subject, title], withCode(detail));
  });
  return (
    items.length > 0 && h("section.stack.tight", { "aria-label": "Needs attention", "data-key": "troubles" }, items)
  );
}
