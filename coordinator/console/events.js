// The event log, live or as of an earlier event, beside the state that replaying it gives.

import { queryOf, Refusal, readEvents } from "./api.js";
import { h } from "./dom.js";
import { typeChoices } from "./event-types.js";
import { LogPage } from "./log.js";
import { PastState } from "./past-state.js";
import { reloadView, store } from "./store.js";
import { badge, card, empty, heading, labelled, select, textBox } from "./widgets.js";

const TIME = /^(\d{4}-\d\d-\d\d)(?:[ t](\d\d:\d\d(?::\d\d)?))?\s*(?:z|utc)?$/i;

/** @param {string} message */
const mistyped = (message) => new Refusal("bad-request", message);

/** The last event at or before a time in UTC, or else the first. @param {string} text */
async function eventAt(text) {
  const [, day, hour = "00:00"] = TIME.exec(text) ?? [];
  const time = Date.parse(`${day}T${hour}Z`);
  if (!day || Number.isNaN(time)) throw mistyped("Write the time in UTC, as in 2026-03-31 03:00.");
  const [last] = await readEvents({ until: new Date(time + 1000).toISOString(), order: "newest", limit: 1 });
  return last?.seq ?? 1;
}

/** @param {URLSearchParams} query @returns {View} */
export function events(query) {
  const given = (/** @type {string} */ name) => query.get(name) ?? "";
  const filter = { supervisor: given("supervisor"), type: given("type"), task: given("task"), actor: given("actor") };
  /** The event that the slider stands at; 0 follows the head. */
  let at = Math.max(0, Number.parseInt(given("at"), 10) || 0);
  /** A time to go to, until its event has been found. */
  let time = given("time");
  const page = new LogPage();
  const past = new PastState();
  /** The address that the log was last loaded for. @type {string | null} */
  let loadedFor = null;
  const head = () => store.cluster?.head.seq ?? 1;
  const address = () => queryOf({ ...filter, at: at || "", time });

  function changed() {
    history.replaceState(null, "", `#/events?${address()}`);
    store.viewError = null;
    store.redraw();
    reloadView();
  }

  /** @param {number} seq */
  function goTo(seq) {
    at = seq;
    time = "";
    changed();
  }

  /** @param {string} text */
  function goToTime(text) {
    time = text;
    changed();
  }

  async function load() {
    if (time) {
      const sought = time;
      const found = await eventAt(sought);
      if (time === sought && store.view === view) goTo(found);
      return;
    }
    if (!/^(t\d{1,18})?$/.test(filter.task)) throw mistyped("Write a task as its id, as in t12.");
    const wanted = address();
    const chosen = Math.min(at, head());
    await page.load({ ...filter }, chosen || head());
    loadedFor = wanted;
    store.redraw();
    if (wanted === address()) await past.load(chosen);
  }

  /** @param {keyof typeof filter} name */
  const setter = (name) => (/** @type {string} */ value) => {
    filter[name] = name === "task" ? value.toLowerCase() : value;
    changed();
  };

  function filters() {
    const names = store.supervisors.map(({ name }) => [name]);
    const fields = [
      select("Supervisor", filter.supervisor, [["", "Any"], ...names], setter("supervisor")),
      select("Type", filter.type, [["", "Any"], ...typeChoices()], setter("type")),
      textBox("Task", filter.task, "t12", setter("task")),
      textBox("Actor", filter.actor, "a token's name", setter("actor")),
      textBox("Go to a time, in UTC", time, "2026-03-31 03:00", goToTime),
    ].map((field) => labelled(field));
    return h("div.card.body.form.compact", { "data-key": "filters" }, fields);
  }

  function slider() {
    const position = Math.min(at || head(), head());
    const oninput = (/** @type {Typed} */ event) => goTo(event.target.valueAsNumber);
    const range = { type: "range", "aria-label": "Event", min: 1, max: head(), value: position, oninput };
    const step = (/** @type {number} */ by, /** @type {string} */ label, /** @type {string} */ sign) => {
      const disabled = position + by < 1 || position + by > head();
      const onclick = () => goTo(position + by);
      return h("button.small", { "aria-label": label, "data-repeats": true, disabled, onclick }, sign);
    };
    const live = store.outage ? badge("not live") : badge("live", "good");
    return h(
      "div.card.body.row.slider",
      { "data-key": "slider" },
      step(-1, "Previous event", "‹"),
      step(1, "Next event", "›"),
      h("input", range),
      h("span.mono", {}, `${position} / ${head()}`),
      at ? h("button.small.primary", { onclick: () => goTo(0) }, "Go live") : live,
    );
  }

  /** Opening an event stops the feed, or newer events would push it off the page. */
  function stopFeed() {
    if (at === 0) goTo(page.through);
  }

  function render() {
    const isLoading = loadedFor !== address() && !store.viewError;
    const log = card(
      "Log",
      isLoading && badge("searching", "busy"),
      h("div", { "data-key": "lines", onclick: stopFeed }, page.render(goTo)),
      loadedFor === address() && !page.events.length && empty("No event up to here passes the filter."),
      page.older > 0 && empty(h("button.small", { onclick: () => goTo(page.older) }, "Older events")),
    );
    return [
      heading("Events", "Every decision, in order. Drag the slider to see the state after any earlier one."),
      filters(),
      slider(),
      h("div.pair.uneven", {}, log, past.render(at, filter.supervisor)),
    ];
  }

  const view = { title: "Events", load, render };
  return view;
}
