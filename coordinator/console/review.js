// Applies a spec, after showing what a dry run says would change.

import { ask, change, guarded, toast } from "./actions.js";
import { get, Refusal, send, supervisorPath } from "./api.js";
import { h } from "./dom.js";
import { refresh, store } from "./store.js";
import { callout, withCode } from "./widgets.js";

/** 0 if there is no such supervisor. @param {string} name @returns {Promise<number>} */
async function specVersion(name) {
  try {
    return (await get(supervisorPath(name))).spec_version;
  } catch (error) {
    if (Refusal.of(error).code !== "unknown-supervisor") throw error;
    return 0;
  }
}

/**
 * Resolves to the supervisor's name once it has the spec, or to null if the review was cancelled.
 * It is refused if someone else changes the spec first.
 * @param {string} text @param {{ name: string, version: number }} base The spec that the text was made from.
 */
async function reviewAndApply(text, base) {
  /** @type {ParsedSpec} */
  const parsed = await send("POST", "v1/specs/parse", text);
  const { name } = parsed.spec;
  const spec = JSON.stringify(parsed.spec);
  const version = base.name === name ? base.version : await specVersion(name);
  const path = `${supervisorPath(name)}?if_version=${version}`;
  /** @type {Applied} */
  const trial = await send("PUT", `${path}&dry_run=true`, spec);
  if (trial.change === "unchanged") {
    toast("good", `${name} has this spec already`);
    return name;
  }
  const label = trial.change === "created" ? "Create" : "Update";
  const detail = [
    trial.change === "created" && h("p", {}, "It starts ingesting at once."),
    trial.differences.length > 0 && h("pre.record", {}, trial.differences.join("\n")),
    [...parsed.warnings, ...trial.warnings].map((warning) => callout("warn", "Warning", withCode(warning))),
  ];
  if (!(await ask(`${label} ${name}?`, detail, [{ label }]))) return null;
  await change(label, "PUT", path, spec);
  toast("good", `${label}d ${name}`);
  await refresh();
  return name;
}

/** The state of a button that reviews and applies. */
export class Applying {
  isBusy = false;
  /** @type {Refusal | null} */
  refusal = null;

  /** Resolves as `reviewAndApply` does, or to null if it is refused. @param {Parameters<typeof reviewAndApply>} what */
  async run(...what) {
    if (this.isBusy) return null;
    this.isBusy = true;
    this.refusal = null;
    store.redraw();
    try {
      return await reviewAndApply(...what);
    } catch (error) {
      this.refusal = Refusal.of(error);
      return null;
    } finally {
      this.isBusy = false;
      store.redraw();
    }
  }

  /** @param {() => void} onclick */
  button(onclick) {
    const props = { ...guarded(this.isBusy), "data-key": "apply", onclick };
    return h("button.primary", props, "Review and apply");
  }

  problem() {
    if (!this.refusal) return null;
    const title = this.refusal.code === "unknown" ? "The outcome is unknown" : "Nothing was applied";
    return callout("bad", title, withCode(this.refusal.message));
  }
}
