// Edits a spec. Applying it first shows what a dry run says would change.

import { ask, guarded, toast } from "./actions.js";
import { Refusal, send, supervisorPath } from "./api.js";
import { h, submitted } from "./dom.js";
import { refresh, store } from "./store.js";
import { callout, card, heading, supervisorHref } from "./widgets.js";

const EXAMPLE = `name = "edits"

[source]
brokers = "localhost:9092"
topic = "edits"
format = "json"

[tasks]
count = 1
publish_every = "30s"
`;

/** The route needs the name. The coordinator checks it against the spec, which it alone parses in full. @param {string} text */
function nameIn(text) {
  const name = text.startsWith("{") ? JSON.parse(text).name : /^\s*name\s*=\s*["']([^"']+)["']/m.exec(text)?.[1];
  if (typeof name !== "string" || !name) throw new Refusal("invalid-spec", "name: the spec needs one");
  return name;
}

/** @param {string} text */
async function apply(text) {
  const name = nameIn(text);
  /** @type {Applied} */
  const { change, differences, warnings } = await send("PUT", `${supervisorPath(name)}?dry_run=true`, text);
  if (change === "unchanged") return toast("good", `${name} has this spec already`);
  const label = change === "created" ? "Create" : "Update";
  const detail = [
    change === "created" && h("p", {}, "It starts ingesting at once."),
    differences.length > 0 && h("pre.record", {}, differences.join("\n")),
    warnings.map((warning) => callout("warn", "Warning", warning)),
  ];
  if (!(await ask(`${label} ${name}?`, detail, [{ label }]))) return;
  await send("PUT", supervisorPath(name), text);
  toast("good", `${label}d ${name}`);
  await refresh();
  location.assign(supervisorHref(name));
}

/** @returns {(text: string) => Child} */
export function editor() {
  let problem = "";
  const onsubmit = submitted(async (field) => {
    problem = await apply(field("spec")).then(
      () => "",
      (error) => Refusal.of(error).message,
    );
    store.redraw();
  });
  return (text) => {
    const form = h(
      "form.body.stack.tight",
      { onsubmit },
      h("textarea", { name: "spec", "aria-label": "Spec text", rows: 22, spellcheck: "false", required: true }, text),
      problem !== "" && callout("bad", "The spec was refused", problem),
      h("div.row.end", { "data-key": "submit" }, h("button.primary", guarded(), "Review and apply")),
    );
    return card("Spec", "TOML or JSON", form);
  };
}

/** @returns {View} */
export function newSpec() {
  const edit = editor();
  const subtitle = "Creates a supervisor, or updates the one of that name. You see what would change first.";
  return { title: "Apply a spec", render: () => [heading("Apply a spec", subtitle), edit(EXAMPLE)] };
}
