// Edits a spec as text. An edit is kept until it is applied or discarded.

import { get, supervisorPath } from "./api.js";
import { h } from "./dom.js";
import { Draft } from "./drafts.js";
import { Applying } from "./review.js";
import { store } from "./store.js";
import { callout, card, empty, heading, supervisorHref } from "./widgets.js";

/** @typedef {{ text: string, version: number }} SpecText `version` is that of the spec which it was made from. */

const EXAMPLE = `name = "edits"

[source]
brokers = "localhost:9092"
topic = "edits"
format = "json"

[tasks]
count = 1
publish_every = "30s"
`;

/** @param {string} name @returns {Draft<SpecText>} */
const draftOf = (name) => new Draft(`spec ${name}`);

/** Opens the editor of new specs on this text. @param {string} text */
export function editAsText(text) {
  draftOf("").keep({ text, version: 0 });
  location.assign("#/apply");
}

/** @param {string} name Of the supervisor, or empty for a new one. @returns {(current: SpecText) => Child} */
function editor(name) {
  const draft = draftOf(name);
  const applying = new Applying();
  /** Part of the box's key. A box that has been typed in ignores new text, so each discard replaces the element. */
  let discards = 0;

  function discard() {
    draft.discard();
    applying.refusal = null;
    discards += 1;
    store.redraw();
  }

  /** @param {SpecText} shown */
  async function apply({ text, version }) {
    const page = location.hash;
    const applied = await applying.run(text, { name, version });
    if (!applied) return;
    // The answer may have been long in coming, and more may have been typed.
    if ((draft.read()?.text ?? text) !== text) return;
    discard();
    if (location.hash === page) location.assign(supervisorHref(applied));
  }

  /** @param {SpecText} edit @param {SpecText} current */
  function conflict(edit, current) {
    const onclick = () => {
      draft.keep({ ...edit, ...draft.read(), version: current.version });
      applying.refusal = null;
      store.redraw();
    };
    const text = `This edit began from version ${edit.version}, and the spec is now at version ${current.version}. If you keep it, the review shows what it would undo.`;
    const keep = h("button.small", { onclick }, "Keep my edit");
    return callout("warn", "Someone has changed this spec", h("p", {}, text), keep);
  }

  return (current) => {
    const edit = draft.read();
    const shown = edit ?? current;
    const oninput = (/** @type {Typed} */ event) => {
      draft.keep({ ...shown, text: event.target.value });
      if (!edit) store.redraw();
    };
    const box = { "aria-label": "Spec text", "data-key": `box ${discards}`, rows: 22, spellcheck: "false", oninput };
    const buttons = [
      edit && h("button", { onclick: discard }, "Discard the edit"),
      applying.button(() => apply(draft.read() ?? current)),
    ];
    const form = h(
      "div.body.stack.tight",
      {},
      h("textarea", box, shown.text),
      edit && edit.version !== current.version && conflict(edit, current),
      applying.problem(),
      h("div.row.end", { "data-key": "buttons" }, buttons),
    );
    return card("Spec", "TOML, JSON, or a Druid supervisor spec", form);
  };
}

/** @param {string} name @returns {Tab} */
export function specTab(name) {
  const edit = editor(name);
  /** @type {SpecText | null} */
  let current = null;
  let loadedFor = "";
  return {
    // The version is read before the text, so a change between the two is a conflict, and is never overwritten.
    async load({ id, spec_version: version }) {
      const wanted = `${store.generation} ${id} ${version}`;
      if (wanted === loadedFor) return;
      const spec = await get(`${supervisorPath(name)}/spec`);
      current = { text: JSON.stringify(spec, (_, value) => value ?? undefined, 2), version };
      loadedFor = wanted;
    },
    render: () => (current ? edit(current) : empty("Loading…")),
  };
}

/** @returns {View} */
export function newSpec() {
  const edit = editor("");
  const subtitle = "Creates a supervisor, or updates the one of that name. You see what would change first.";
  const render = () => [heading("Apply a spec", subtitle), edit({ text: EXAMPLE, version: 0 })];
  return { title: "Apply a spec", render };
}
