// How a supervisor is doing. Its state is `running` until a fault has lasted, so the rest of its status counts too.

import { store } from "./store.js";

/** As in the alert that `deploy/` has. */
const BEHIND_SECONDS = 15 * 60;
/** A smaller lag comes and goes with each publish, and would only shuffle the list. */
const NOTABLE_SECONDS = 60;
const NOTABLE_OFFSETS = 1_000;

const TROUBLED = ["halted", "unhealthy", "waiting", "paused", "behind"];
const WORST_FIRST = [...TROUBLED, "lag-unknown", "pending", "running", "suspended", "completed"];

/** A task that has read all it was given is `PAUSED` too, which is no cause for alarm. @param {TaskStatus} task */
export const isHeld = (task) => task.status === "PAUSED" && task.pause_reason !== "after-read";

/** An open transaction is no fault. @param {SupervisorStatus} supervisor */
export const waitsOf = ({ waiting_on }) => waiting_on.filter((wait) => wait !== "transaction");

/** @param {SupervisorStatus | TopicStatus} supervisor */
export const isBehind = ({ lag_seconds }) => (lag_seconds ?? 0) > BEHIND_SECONDS;

/** While Kafka does not answer, the status has the lag of the last look. @param {SupervisorStatus} supervisor */
export function lagOf({ lag, waiting_on, several_topics, topics = [] }) {
  if (several_topics && !topics.length) return 0;
  return waiting_on.includes("broker") ? null : lag;
}

/** Whether rows can be arriving in its table. @param {SupervisorStatus} supervisor */
export const isReading = ({ tasks }) => tasks.some((task) => !isHeld(task));

/** Its state, or for one that is running a word for what is wrong with it. @param {SupervisorStatus | TopicStatus} supervisor */
export function conditionOf(supervisor) {
  if (supervisor.state !== "running") return supervisor.state;
  const hasFullStatus = "tasks" in supervisor;
  if (store.cluster?.workers.length === 0 || (hasFullStatus && waitsOf(supervisor).length)) return "waiting";
  if (hasFullStatus && supervisor.tasks.some(isHeld)) return "paused";
  if (isBehind(supervisor)) return "behind";
  return supervisor.lag === null ? "lag-unknown" : "running";
}

/** Its condition, in the past tense while the status is out of date. @param {SupervisorStatus} supervisor */
export const shownCondition = (supervisor) =>
  store.outage ? `was ${conditionOf(supervisor)}` : conditionOf(supervisor);

/** @param {SupervisorStatus | TopicStatus} supervisor */
export const isInTrouble = (supervisor) => TROUBLED.includes(conditionOf(supervisor));

/** 0 below `notable`, and one more for each doubling. @param {number | null} value @param {number} notable */
const magnitude = (value, notable) => Math.max(0, Math.floor(Math.log2((value ?? 0) / notable)) + 1);

/** Equals keep their order. @template {SupervisorStatus | TopicStatus} T @param {T[]} supervisors */
export function worstFirst(supervisors) {
  const ranked = supervisors.map((supervisor) => ({
    supervisor,
    rank: WORST_FIRST.indexOf(conditionOf(supervisor)),
    seconds: magnitude(supervisor.lag_seconds, NOTABLE_SECONDS),
    offsets: magnitude(supervisor.lag, NOTABLE_OFFSETS),
  }));
  ranked.sort((a, b) => a.rank - b.rank || b.seconds - a.seconds || b.offsets - a.offsets);
  return ranked.map(({ supervisor }) => supervisor);
}
