// A box that says what became of one offset.

import { getSlow, queryOf, Refusal, supervisorPath } from "./api.js";
import { h, submitted } from "./dom.js";
import { store } from "./store.js";
import { badge, callout, card, facts, withCode } from "./widgets.js";

/** The most digits that each field can have. */
const DIGITS_MAX = { partition: 9, offset: 18, epoch: 9 };

/** @param {Explanation} explanation */
function explanationView({ fate, summary, file, task, worker, events }) {
  const links = events.map(({ seq, type }) => h("a", { href: `#/events?at=${seq}` }, `#${seq} ${type}`));
  return [
    h("p", {}, badge(fate), " ", withCode(summary)),
    facts([
      ["File", file && h("span.mono", {}, file)],
      ["Task", task && [task, worker && ` on ${worker}`]],
      ["Events", links.length > 0 && h("div.row.wrap", {}, links)],
    ]),
  ];
}

/** @param {string} name @param {(field: string) => string} field @returns {Promise<() => Child>} */
async function explain(name, field) {
  const refused = (/** @type {string} */ why) => () => callout("bad", "It cannot be explained", withCode(why));
  for (const [key, most] of Object.entries(DIGITS_MAX)) {
    const isLeftOut = key === "epoch" && field(key) === "";
    const isNumber = /^\d+$/.test(field(key)) && field(key).length <= most;
    if (!isLeftOut && !isNumber) return refused(`The ${key} must be a whole number of at most ${most} digits.`);
  }
  const query = queryOf({ partition: field("partition"), offset: field("offset"), epoch: field("epoch") });
  return getSlow(`${supervisorPath(name)}/explain?${query}`).then(
    (explanation) => () => explanationView(explanation),
    (error) => refused(Refusal.of(error).message),
  );
}

/** @param {string} name @returns {(status: SupervisorStatus) => Child} */
export function explainer(name) {
  /** @type {() => Child} */
  let answer = () => h("p.muted", {}, "Finds the file, task and events behind any Kafka offset, or why it has no row.");
  let questions = 0;
  const onsubmit = submitted(async (field) => {
    const question = ++questions;
    answer = () => h("p.muted", {}, "Looking…");
    store.redraw();
    const found = await explain(name, field);
    if (question === questions) answer = found;
    store.redraw();
  });
  const digits = { inputmode: "numeric", autocomplete: "off" };
  return ({ epoch }) => {
    const form = h(
      "form.row.fields",
      { onsubmit },
      h("label", {}, "Partition", h("input", { ...digits, name: "partition", value: 0 })),
      h("label", {}, "Offset", h("input", { ...digits, name: "offset" })),
      epoch > 1 && h("label", {}, "Epoch", h("input", { ...digits, name: "epoch", placeholder: `1 to ${epoch}` })),
      h("button", {}, "Explain"),
    );
    return card("Explain an offset", null, h("div.body.stack.tight", {}, form, answer()));
  };
}
