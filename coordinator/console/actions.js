// Buttons that change the cluster: who may press them, their confirmation, and their outcome.

import { newKey, Refusal, send } from "./api.js";
import { byId, h } from "./dom.js";
import { refresh, store } from "./store.js";
import { callout, withCode } from "./widgets.js";

const TOAST_MS = 5_000;
const REPEAT_MS = 2_000;
/** A change that took effect later than this would be a surprise. */
const REPEAT_FOR_MS = 5 * 60_000;
/** After these, a request may or may not have taken effect. */
const OUTCOME_UNKNOWN = ["unreachable", "no-quorum"];

/**
 * `done` is what to say afterwards, or what to do with the answer.
 * @typedef {{ label: string, method?: string, path: string, done: string | ((answer: any) => void), danger?: boolean, body?(): object }} Action
 */

/** The paths of the requests under way. @type {Set<string>} */
const pending = new Set();

/** A `good` toast closes by itself, and any other has a button. @param {Tone} tone @param {string} title @param {string} [text] @param {string} [dismissal] */
export function toast(tone, title, text = "", dismissal = "Dismiss") {
  const element = callout(tone, title, withCode(text));
  if (tone === "good") setTimeout(() => element.remove(), TOAST_MS);
  else element.append(h("button.small", { onclick: () => element.remove() }, dismissal));
  byId("toasts").append(element);
  return element;
}

/**
 * Sends a change. While its outcome is unknown it says so and repeats the request, which takes effect once.
 * If that ends without an answer, the refusal's code is `unknown`.
 * @param {string} label @param {string} method @param {string} path @param {string} [text]
 */
export async function change(label, method, path, text) {
  const key = newKey();
  const deadline = Date.now() + REPEAT_FOR_MS;
  /** @type {Element | null} */
  let notice = null;
  try {
    do {
      try {
        return await send(method, path, text, key);
      } catch (error) {
        if (!OUTCOME_UNKNOWN.includes(Refusal.of(error).code)) throw error;
      }
      const meaning = "This page keeps asking, so it takes effect once, as soon as the cluster answers.";
      notice ??= toast("warn", `${label}: the outcome is unknown`, meaning, "Stop asking");
      await new Promise((resolve) => setTimeout(resolve, REPEAT_MS));
    } while (notice.isConnected && Date.now() < deadline);
  } finally {
    notice?.remove();
  }
  throw new Refusal("unknown", "It may still take effect. The events will tell, once the cluster answers.");
}

/**
 * Resolves to the choice that was made, if any. Cancel has the focus, so a stray Enter changes nothing.
 * @template {{ label: string, danger?: boolean }} T
 * @param {string} question @param {Child} detail @param {T[]} choices @returns {Promise<T | undefined>}
 */
export function ask(question, detail, choices) {
  if (document.querySelector("dialog")) return Promise.resolve(undefined);
  const buttons = choices.map(({ label, danger }, value) =>
    h(danger ? "button.danger" : "button.primary", { value }, label),
  );
  const cancel = h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Cancel");
  const form = h("form", { method: "dialog" }, h("div.detail", {}, detail), h("div.row.end", {}, cancel, buttons));
  const dialog = document.createElement("dialog");
  dialog.ariaLabel = question;
  dialog.append(h("h2", {}, question), form);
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
async function run({ label, method = "POST", path, done, body }) {
  if (pending.has(path)) return;
  pending.add(path);
  store.redraw();
  try {
    const answer = await change(label, method, path, body && JSON.stringify(body()));
    if (typeof done === "string") toast("good", done);
    else done(answer);
  } catch (error) {
    const { code, message } = Refusal.of(error);
    toast("bad", code === "unknown" ? `${label}: the outcome is unknown` : `${label} was refused`, message);
  }
  // The button stays disabled until the page shows what it did.
  await refresh();
  pending.delete(path);
  store.redraw();
}

/** The properties of a button that needs an admin and a quorum. @param {boolean} [isBusy] Disables it too. */
export function guarded(isBusy = false) {
  if (store.outage) return { disabled: true, title: "The cluster is not answering" };
  return store.session?.admin ? { disabled: isBusy } : { disabled: true, title: "This needs an admin token" };
}

/** @param {Action} action @param {string} [style] */
export function button(action, style = "") {
  const isBusy = pending.has(action.path);
  return h(`button.${style}`, { ...guarded(isBusy), onclick: () => run(action) }, action.label);
}

/** A button that asks first. @param {string} label @param {string} question @param {Child} detail @param {Action[]} choices @param {string} [style] */
export function askingButton(label, question, detail, choices, style = "") {
  const isBusy = choices.some((choice) => pending.has(choice.path));
  const onclick = () => ask(question, detail, choices).then((choice) => choice && run(choice));
  return h(`button.${style}`, { ...guarded(isBusy), onclick }, label);
}
