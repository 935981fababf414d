// A supervisor's tasks on a timeline, with their controls.

import { askingButton, button } from "./actions.js";
import { now } from "./api.js";
import { timeAxis } from "./chart.js";
import { isHeld } from "./condition.js";
import { h, s } from "./dom.js";
import { clock, duration, words } from "./format.js";
import { badge, card, empty, table, toneOf } from "./widgets.js";

const UNFINISHED_SHOWN_MAX = 100;
const ENDED_SHOWN_MAX = 8;

/** These would soon crowd out every task that read. @param {TaskStatus} task */
const isRoutine = (task) => ["compaction", "resolver"].includes(task.kind) && task.outcome === "SUCCEEDED";

/** @param {TaskStatus} task */
const statusOf = (task) => (task.status === "PAUSED" && !isHeld(task) ? "caught-up" : task.status);

/** @param {TaskStatus} task */
function controls(task) {
  const { id } = task;
  const path = `v1/tasks/${task.id}`;
  const reads = ["live", "backfill"].includes(task.kind);
  const toggle = isHeld(task)
    ? { label: "Resume", path: `${path}/resume`, done: `Resumed ${id}` }
    : { label: "Pause", path: `${path}/pause`, done: `Asked ${id} to pause` };
  const discard = { label: "Discard and stop", path: `${path}/stop`, done: `Stopped ${id}`, danger: true };
  const publish = {
    label: "Publish and stop",
    path: `${path}/stop?publish=true`,
    done: `Asked ${id} to publish and stop`,
  };
  const detail = reads
    ? "What it discards is read again by its replacement, provided that Kafka still has it."
    : "Its work so far is discarded. The table stays as it is.";
  const stop = askingButton("Stop", `Stop task ${id}?`, detail, reads ? [discard, publish] : [discard], "small");
  return h("div.row.end", {}, reads && button(toggle, "small"), stop);
}

/** @param {TaskStatus[]} unfinished @param {TaskStatus[]} recent These may be out of date, so only ended ones count. */
export function tasks(unfinished, recent) {
  const ended = recent
    .filter((task) => task.outcome && !isRoutine(task) && !unfinished.some(({ id }) => id === task.id))
    .sort((a, b) => Date.parse(b.ended_at ?? "") - Date.parse(a.ended_at ?? ""));
  const shown = [...unfinished.slice(0, UNFINISHED_SHOWN_MAX), ...ended.slice(0, ENDED_SHOWN_MAX)];
  if (!shown.length) return card("Tasks", null, empty("No task has run lately."));
  const [from, to] = [Math.min(...shown.map((task) => Date.parse(task.assigned_at))), now()];
  const percent = (/** @type {number} */ millis) => (100 * millis) / Math.max(to - from, 1);
  /** @param {TaskStatus} task */
  const cells = (task) => {
    const [start, end] = [Date.parse(task.assigned_at), task.ended_at ? Date.parse(task.ended_at) : to];
    const status = statusOf(task);
    const tone = status === "caught-up" ? "good" : toneOf(status);
    const box = {
      x: `${Math.min(percent(start - from), 99)}%`,
      width: `${Math.max(percent(end - start), 1)}%`,
      height: "100%",
      rx: 3,
    };
    const title = s("title", {}, `${clock(start)} to ${clock(end)}`);
    return [
      h("a.mono", { href: `#/events?task=${task.id}` }, task.id),
      words(task.kind),
      task.worker,
      badge(status, tone),
      s("svg.bar.life", {}, s(`rect.${tone}.${task.outcome === "SUCCEEDED" ? "ended" : ""}`, box, title)),
      duration((end - start) / 1000),
      task.outcome ? h("div.reason.muted", { title: task.reason }, task.reason) : controls(task),
    ];
  };
  const rows = table(["Task", "Kind", "Worker", "Status", "Timeline", "#Ran", ""], shown, cells, (task) => task.id);
  rows.querySelectorAll("th")[4].replaceChildren(timeAxis(from, to));
  const notes = [
    unfinished.length > UNFINISHED_SHOWN_MAX && `${UNFINISHED_SHOWN_MAX} of ${unfinished.length}`,
    ended.length > ENDED_SHOWN_MAX && `with the last ${ENDED_SHOWN_MAX} that ended`,
  ];
  return card("Tasks", notes.filter(Boolean).join(", "), h("div.timeline", {}, rows));
}
