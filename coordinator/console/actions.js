// Buttons that change the cluster: who may press them, their confirmation, and their outcome.

import { Refusal, send } from "./api.js";
import { byId, h } from "./dom.js";
import { refresh, store } from "./store.js";
import { callout } from "./widgets.js";

const TOAST_MS = 5_000;

/** @typedef {{ label: string, path: string, done: string, danger?: boolean }} Action */

/** The paths of the requests under way. @type {Set<string>} */
const pending = new Set();

/** A failure stays until it is dismissed. @param {"good" | "bad"} tone @param {string} title @param {string} [text] */
export function toast(tone, title, text) {
  const element = callout(tone, title, text);
  if (tone === "good") setTimeout(() => element.remove(), TOAST_MS);
  else element.append(h("button.small", { onclick: () => element.remove() }, "Dismiss"));
  byId("toasts").append(element);
}

/**
 * Resolves to the choice that was made, if any. Cancel has the focus, so a stray Enter changes nothing.
 * @template {{ label: string, danger?: boolean }} T
 * @param {string} question @param {Child} detail @param {T[]} choices @returns {Promise<T | undefined>}
 */
export function ask(question, detail, choices) {
  const buttons = choices.map(({ label, danger }, value) =>
    h(danger ? "button.danger" : "button.primary", { value }, label),
  );
  const form = h(
    "form.row",
    { method: "dialog" },
    h("button", { value: "cancel", autofocus: true }, "Cancel"),
    buttons,
  );
  const dialog = document.createElement("dialog");
  dialog.ariaLabel = question;
  dialog.append(h("h2", {}, question), h("div.detail", {}, detail), form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(choices[Number.parseInt(dialog.returnValue, 10)]);
    };
  });
}

/** @param {Action} action */
async function run({ label, path, done }) {
  pending.add(path);
  store.redraw();
  try {
    await send("POST", path);
    toast("good", done);
  } catch (error) {
    toast("bad", `${label} failed`, Refusal.of(error).message);
  }
  pending.delete(path);
  await refresh();
}

/** The properties of a button that needs an admin and a quorum. */
export function guarded() {
  if (store.outage) return { disabled: true, title: "The cluster is not answering" };
  return store.session?.admin ? { disabled: false } : { disabled: true, title: "This needs an admin token" };
}

/** @param {Action} action @param {string} [style] */
export function button(action, style = "") {
  const guard = guarded();
  const disabled = guard.disabled || pending.has(action.path);
  return h(`button.${style}`, { ...guard, disabled, onclick: () => run(action) }, action.label);
}

/** A button that asks first. @param {string} label @param {string} question @param {Child} detail @param {Action[]} choices @param {string} [style] */
export function askingButton(label, question, detail, choices, style = "") {
  const guard = guarded();
  const disabled = guard.disabled || choices.some((choice) => pending.has(choice.path));
  const onclick = () => ask(question, detail, choices).then((choice) => choice && run(choice));
  return h(`button.${style}`, { ...guard, disabled, onclick }, label);
}
