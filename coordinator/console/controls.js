// The controls of a supervisor as a whole: to suspend it, and to go on after a halt.

import { askingButton, button } from "./actions.js";
import { supervisorPath } from "./api.js";
import { h } from "./dom.js";

/** @param {SupervisorStatus} supervisor */
function acceptTable({ name }) {
  const reason = h("input", { required: true });
  const detail = [
    h("p", {}, "It goes on with the table as its catalog now has it. Rows that the table lacks are not read again."),
    h("label", {}, "Reason, for the log", reason),
  ];
  const path = `${supervisorPath(name)}/table/accept`;
  const body = () => ({ reason: /** @type {HTMLInputElement} */ (reason).value });
  const accept = { label: "Accept", path, done: `${name} goes on`, danger: true, body };
  return askingButton("Accept the table", `Accept the table of ${name} as it is?`, detail, [accept]);
}

/** @param {SupervisorStatus} supervisor */
function acceptTruncate({ name }) {
  const detail = "Its source table was truncated. This removes the rows that it had by then, and goes on reading.";
  const path = `${supervisorPath(name)}/accept-truncate`;
  const accept = { label: "Empty the table", path, done: `${name} goes on`, danger: true, body: () => ({}) };
  return askingButton("Accept the truncate", `Empty the table of ${name}?`, detail, [accept]);
}

/** @param {SupervisorStatus} supervisor */
export function controls(supervisor) {
  const { name, state, error } = supervisor;
  const path = supervisorPath(name);
  if (state === "suspended" || state === "halted") {
    const resume = button({ label: "Resume", path: `${path}/resume`, done: `Resumed ${name}` }, "primary");
    // A halt's reason names the commands that can end it.
    const isSuggested = (/** @type {string} */ command) => error?.includes(`${command} ${name}`);
    return [
      isSuggested("table accept") && acceptTable(supervisor),
      isSuggested("accept-truncate") && acceptTruncate(supervisor),
      resume,
    ];
  }
  const detail =
    "Its tasks publish what they have read, and stop. Records that Kafka expires before it is resumed are lost.";
  return askingButton("Suspend", `Suspend ${name}?`, detail, [
    { label: "Suspend", path: `${path}/suspend`, done: `Suspended ${name}` },
  ]);
}
