// The parts that every view is made of.

import { now } from "./api.js";
import { h, s } from "./dom.js";
import { duration, words } from "./format.js";

/** @type {[Tone, string[]][]} */
const TONES = [
  ["good", ["running", "reading", "publishing", "succeeded", "published", "row", "leader", "created", "updated"]],
  ["warn", ["unhealthy", "paused", "lost", "dead letter", "owed", "drained", "skipped", "worker left", "open"]],
  ["good", ["erased", "rewritten"]],
  ["warn", ["waiting", "behind", "warning", "held"]],
  ["bad", ["halted", "failed", "gap", "gap recorded", "unreachable", "faulty", "worker faulted", "table halted"]],
  ["busy", ["pending", "starting", "not started", "not yet read", "completed", "assigned", "started", "learner"]],
  ["busy", ["backfilling", "retrying", "unresolved", "searching", "clearing"]],
];

/** @param {string} name A state, status, fate or event type. @returns {Tone} */
export const toneOf = (name) => TONES.find(([, names]) => names.includes(words(name)))?.[0] ?? "idle";

/** @param {string} name @param {Tone} [tone] */
export const badge = (name, tone = toneOf(name)) => h(`span.badge.${tone}`, {}, words(name));

/** @param {string} name @param {string} [tab] */
export const supervisorHref = (name, tab) => `#/supervisors/${encodeURIComponent(name)}${tab ? `/${tab}` : ""}`;

/** @param {string | null} time */
export const ago = (time) => (time ? `${duration((now() - Date.parse(time)) / 1000)} ago` : "never");

/** @param {Child} title @param {Child} subtitle @param {Child[]} actions */
export function heading(title, subtitle, ...actions) {
  const text = h("div", {}, h("h1", {}, title), h("p.muted", {}, subtitle));
  return h("header.heading", { "data-key": "heading" }, text, h("div.row", {}, actions));
}

/** @param {string} title @param {Child} aside @param {Child[]} content */
export function card(title, aside, ...content) {
  const header = h("header", {}, h("h2", {}, title), h("div.row.muted", {}, aside));
  return h("section.card", { "aria-label": title, "data-key": title }, header, content);
}

/** @param {string} label @param {Child} value @param {Child} note @param {Tone} [tone] */
export function tile(label, value, note, tone) {
  const parts = [h("span.label", {}, label), h("strong", {}, value), h("span.muted", {}, note)];
  return h(`div.tile.${tone ?? ""}`, { role: "group", "aria-label": label }, parts);
}

/** @param {Tone} tone @param {Child} title @param {Child[]} content */
export function callout(tone, title, ...content) {
  return h(`div.callout.${tone}`, {}, h("strong", {}, title), h("div", {}, content));
}

/** @param {Child[]} content */
export const empty = (...content) => h("p.empty", {}, content);

/**
 * A column whose title starts with `#` holds numbers. `key` ties a row, and so its buttons, to one thing.
 * @template T @param {string[]} titles @param {T[]} items @param {(item: T) => Child[]} cells @param {(item: T) => string} [key]
 */
export function table(titles, items, cells, key) {
  const kinds = titles.map((title) => (title.startsWith("#") ? "number" : ""));
  const head = titles.map((title, at) => h(`th.${kinds[at]}`, { scope: "col" }, title.replace(/^#/, "")));
  const rows = items.map((item) => {
    const row = cells(item).map((cell, at) => h(`td.${kinds[at]}`, {}, cell));
    return h("tr", { "data-key": key?.(item) }, row);
  });
  return h("div.scroll", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows)));
}

/** @param {string} label @param {string} chosen @param {string[][]} choices Each a value and its text. @param {(value: string) => void} choose */
export function select(label, chosen, choices, choose) {
  const all = choices.some(([value]) => value === chosen) ? choices : [...choices, [chosen]];
  const options = all.map(([value, text]) => h("option", { value, selected: value === chosen }, text ?? value));
  return h("select", { "aria-label": label, onchange: (event) => choose(event.target.value) }, options);
}

/** A box whose text is handed on once it is complete. @param {string} label @param {string} value @param {string} placeholder @param {(value: string) => void} use */
export function textBox(label, value, placeholder, use) {
  const onchange = (/** @type {Typed} */ event) => use(event.target.value.trim());
  return h("input", { "aria-label": label, value, placeholder, spellcheck: "false", autocomplete: "off", onchange });
}

/** @param {string} label @param {boolean} checked @param {(checked: boolean) => void} use */
export function checkBox(label, checked, use) {
  return h("input", { type: "checkbox", "aria-label": label, checked, onchange: (event) => use(event.target.checked) });
}

/** A `select`, `textBox` or `checkBox` under its label. @param {HTMLElement} control @param {Child} [hint] */
export const labelled = (control, hint) =>
  h("label", { "data-key": control.ariaLabel }, control.ariaLabel, control, hint);

/** A name that is cut short where it does not fit. @param {string} text @param {string} href */
export const nameLink = (text, href) => h("a.name.clipped", { href, title: text }, text);

/** @param {number | string | null} seq */
export const eventLink = (seq) => h("a.mono", { href: `#/events?at=${seq}` }, seq);

/** A file's name, with its whole path as the tooltip. @param {string} path */
export const fileName = (path) => h("span.mono", { title: path }, path.split("/").at(-1));

/** Messages put commands between backticks. @param {string} text */
export const withCode = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));

/** @param {[string, Child][]} pairs Those without a value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]);
  return h("dl", {}, known);
}

/** @param {number} part @param {number} whole */
export function meter(part, whole) {
  const width = `${Math.min(100, (100 * part) / Math.max(whole, 1))}%`;
  return s("svg.meter", { "aria-hidden": "true" }, s("rect", { width, height: "100%" }));
}

/** @param {string[]} kinds */
export const legend = (kinds) => kinds.map((kind) => h(`span.key.${kind}`, {}, kind));
