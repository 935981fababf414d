// A supervisor's backfill, and the breakers that withhold a skip.

import { button } from "./actions.js";
import { supervisorPath } from "./api.js";
import { h } from "./dom.js";
import { count, duration } from "./format.js";
import { badge, card, meter, table } from "./widgets.js";

const BREAKERS = [
  ["pause", "Skips are paused"],
  ["one-at-a-time", "A backfill is still owed"],
  ["segment-count", "The table has too many files"],
  ["concurrency", "The cluster runs its most backfills"],
  ["retention", "Skipped offsets would soon expire"],
];

/** @param {SupervisorStatus} supervisor */
export function backfill({ name, backfills, backfill_paused, breakers }) {
  const path = `${supervisorPath(name)}/backfill`;
  const toggle = backfill_paused
    ? { label: "Allow skips", path: `${path}/resume`, done: "Skips are allowed" }
    : { label: "Withhold skips", path: `${path}/pause`, done: "Skips are withheld" };
  const progress = backfills.map(({ remaining, total, seconds_left }) => {
    const left = seconds_left !== null && `, about ${duration(seconds_left)} to go`;
    const text = h("p", {}, `${count(remaining)} of ${count(total)} skipped offsets are still owed`, left);
    return h("div.body.stack.tight", {}, text, meter(total - remaining, total));
  });
  const rows = table(["Breaker", "Opens when", "#"], BREAKERS, ([breaker, meaning]) => [
    breaker,
    h("span.muted", {}, meaning),
    badge(breakers.includes(breaker) ? "open" : "closed"),
  ]);
  return card("Backfill", button(toggle, "small"), progress, rows);
}
