// A box that says what became of one offset.

import { get, Refusal, supervisorPath } from "./api.js";
import { h, submitted } from "./dom.js";
import { store } from "./store.js";
import { badge, callout, card, facts } from "./widgets.js";

/** @param {Explanation} explanation */
function told({ fate, summary, file, task, worker, events }) {
  const links = events.map(({ seq, type }) => h("a", { href: `#/events?at=${seq}` }, `#${seq} ${type}`));
  return [
    h("p", {}, badge(fate), " ", summary),
    facts([
      ["File", file && h("span.mono", {}, file)],
      ["Task", task && [task, worker && ` on ${worker}`]],
      ["Events", links.length > 0 && h("div.row.wrap", {}, links)],
    ]),
  ];
}

/** @param {string} name @returns {() => Child} */
export function explainer(name) {
  /** @type {() => Child} */
  let answer = () => h("p.muted", {}, "Finds the file, task and events behind any Kafka offset, or why it has no row.");
  const onsubmit = submitted(async (field) => {
    try {
      const query = new URLSearchParams({ partition: field("partition"), offset: field("offset") });
      const explanation = await get(`${supervisorPath(name)}/explain?${query}`);
      answer = () => told(explanation);
    } catch (error) {
      answer = () => callout("bad", "It cannot be explained", Refusal.of(error).message);
    }
    store.redraw();
  });
  const digits = { required: true, inputmode: "numeric", pattern: "[0-9]+", autocomplete: "off" };
  return () => {
    const form = h(
      "form.row.fields",
      { onsubmit },
      h("label", {}, "Partition", h("input", { ...digits, name: "partition", value: 0 })),
      h("label", {}, "Offset", h("input", { ...digits, name: "offset" })),
      h("button", {}, "Explain"),
    );
    return card("Explain an offset", null, h("div.body.stack.tight", {}, form, answer()));
  };
}
