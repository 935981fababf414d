// A page of the event log, newest first.

import { readEvents } from "./api.js";
import { h } from "./dom.js";
import { clock, plural, sum } from "./format.js";
import { store } from "./store.js";
import { badge, toneOf } from "./widgets.js";

const SHOWN_MAX = 100;
const GIST_CHARACTERS_MAX = 200;
/** These are left out of an event's one-line summary. */
const COMMON_KEYS = ["seq", "time", "type", "supervisor", "task", "tasks", "actor", "request", "hash", "report"];

/** The newest events that pass a filter, up to one event. */
export class LogPage {
  /** @type {LogEvent[]} */
  events = [];
  /** The last event that was looked at. */
  through = 0;
  #loadedFor = "";

  /** @param {Record<string, string>} filter @param {number} through */
  async load(filter, through) {
    const wanted = `${store.generation} ${JSON.stringify(filter)}`;
    const after = wanted === this.#loadedFor && through >= this.through ? this.through : 0;
    if (after === through) return;
    const found = await readEvents({ ...filter, after, before: through + 1, order: "newest", limit: SHOWN_MAX });
    this.events = [...found, ...(after ? this.events : [])].slice(0, SHOWN_MAX);
    this.through = through;
    this.#loadedFor = wanted;
  }

  /** The event that the page before this one ends at, or 0 if there is none. */
  get older() {
    return this.events.length < SHOWN_MAX ? 0 : this.events[SHOWN_MAX - 1].seq - 1;
  }

  /** Each day's events are under its date. @param {(seq: number) => void} goTo */
  render(goTo) {
    const dayOf = (/** @type {LogEvent | undefined} */ event) => event?.time.slice(0, 10);
    return this.events.map((event, at) => [
      dayOf(event) !== dayOf(this.events[at - 1]) && h("h3.day", {}, dayOf(event)),
      line(event, goTo),
    ]);
  }
}

/** @param {LogEvent} event */
function gist(event) {
  if (event.type === "published") {
    const spans = Object.entries(event.spans ?? {});
    const where = spans.map(([partition, { start, end }]) => `${partition}:${start}..${end}`).join(" ");
    return `${plural(sum(spans.map(([, span]) => span.rows)), "row")}  ${where}`;
  }
  if (Array.isArray(event.differences)) return [event.reason, ...event.differences].filter(Boolean).join("; ");
  const own = Object.entries(event).filter(([key, value]) => !COMMON_KEYS.includes(key) && value !== null);
  const spell = (/** @type {unknown} */ value) =>
    typeof value === "object" ? JSON.stringify(value).replaceAll('"', "") : value;
  return own.map(([key, value]) => `${key}=${spell(value)}`).join("  ");
}

/** @param {LogEvent} event @param {(seq: number) => void} goTo */
function line(event, goTo) {
  const routine = event.reason === "after-read";
  const summary = h(
    "summary",
    {},
    h("span.mono.muted", {}, event.seq),
    h("span.mono.muted", { title: event.time }, clock(event.time)),
    h("span", {}, badge(event.type, routine ? "idle" : toneOf(String(event.outcome ?? event.type)))),
    h("span", { title: event.supervisor }, event.supervisor, " ", h("span.muted", {}, event.task)),
    h("span.muted", { title: event.actor }, event.actor),
    h("span.mono.muted", {}, gist(event).slice(0, GIST_CHARACTERS_MAX)),
  );
  const jump = h("button.small", { onclick: () => goTo(event.seq) }, "Show the state after this event");
  const whole = h("pre.record", {}, JSON.stringify(event, null, 2));
  return h("details.event", { "data-key": `${event.seq} ${event.hash}` }, summary, whole, jump);
}
