// The event log, live or as of an earlier event, beside the state that replaying it gives.

import { get, readEvents } from "./api.js";
import { h } from "./dom.js";
import { clock, count, moment, offsets, plural, sum, words } from "./format.js";
import { refresh, store } from "./store.js";
import { badge, card, empty, facts, heading, toneOf } from "./widgets.js";

const SHOWN_MAX = 100;
/** How far back to look, in turn, for that many events that pass the filter. */
const REACHES = [SHOWN_MAX, 1_000, 10_000];
const ENVELOPE = ["seq", "time", "type", "supervisor", "task", "tasks", "actor", "request", "hash", "report"];
const TYPES = {
  Trouble: "halted,gap-recorded,offsets-missed,worker-left,breakers-changed",
  Publishes: "published",
  "Task starts and ends": "assigned,started,stopped",
  Changes: "supervisor-created,spec-changed,schema-changed,supervisor-suspended,supervisor-resumed,supervisor-deleted",
  Backfills: "skipped,backfill-completed,backfill-paused,backfill-resumed,breakers-changed",
  Nodes: "format-raised,members-changed,worker-joined,worker-left,worker-drained,worker-undrained",
  Upkeep: "projected,compacted,dead-letters-retried,segments-expired,files-condemned,files-deleted",
};
/** A cluster in format 1 has none of these, and may have a leader that refuses their names. @type {Record<string, string>} */
const TYPES_OF_FORMAT_2 = {
  Trouble: "worker-faulted",
  "Task starts and ends": "share-changed",
  Changes: "supervisor-undeleted,first-matches-found,tasks-scaled",
  Nodes: "worker-faulted,worker-recovered",
  Upkeep: "rewrite-requested",
  "Keyed tables": "resolved",
  Catalogs: "table-attached table-fitted committed files-released table-halted table-accepted",
};

function typeChoices() {
  const later = (store.cluster?.format ?? 1) >= 2 ? TYPES_OF_FORMAT_2 : {};
  return Object.entries(TYPES).map(([label, types]) => [label, later[label] ? `${types},${later[label]}` : types]);
}

/** @param {LogEvent} event */
function gist(event) {
  if (event.type === "published") {
    const spans = Object.entries(event.spans ?? {});
    const where = spans.map(([partition, { start, end }]) => `${partition}:${start}..${end}`).join(" ");
    return `${plural(sum(spans.map(([, span]) => span.rows)), "row")}  ${where}`;
  }
  const own = Object.entries(event).filter(([key, value]) => !ENVELOPE.includes(key) && value !== null);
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
    h("span", {}, event.supervisor, " ", h("span.muted", {}, event.task)),
    h("span.mono.muted", {}, gist(event).slice(0, 200)),
  );
  const jump = h("button.small", { onclick: () => goTo(event.seq) }, "Show the state after this event");
  return h(
    "details.event",
    { "data-key": event.seq },
    summary,
    h("pre.record", {}, JSON.stringify(event, null, 2)),
    jump,
  );
}

/** @param {StateSummary | null} state */
function stateCard(state) {
  if (!state) return card("State", null, empty("Loading…"));
  const supervisors = state.supervisors.map(({ name, state, rows, cursor, tasks }) => {
    const running = tasks.map((task) => `${task.id} ${words(task.status)} on ${task.worker}`).join(", ");
    const title = h("div.row", {}, h("span.name", {}, name), badge(state));
    return h(
      "div.body.ruled",
      {},
      title,
      facts([
        ["Rows", count(rows)],
        ["Cursor", offsets(cursor)],
        ["Tasks", running || "none"],
      ]),
    );
  });
  const general = facts([
    ["Time", moment(state.time)],
    ["Hash", h("span.mono", { title: state.hash }, state.hash.slice(0, 16))],
    ["Workers", state.workers.map((worker) => worker.name).join(", ") || "none"],
  ]);
  return card("State", `after event ${state.seq}`, h("div.body", {}, general), supervisors);
}

/** @param {Record<string, string>} filter @param {number} through */
async function latest(filter, through) {
  /** @type {LogEvent[]} */
  let found = [];
  let after = through;
  for (const reach of REACHES) {
    if (found.length >= SHOWN_MAX || after === 0) break;
    after = Math.max(0, through - reach);
    const { events } = await readEvents({ ...filter, after, limit: reach });
    found = events.filter((event) => event.seq <= through);
  }
  return { found, after, through };
}

/** @param {URLSearchParams} query @returns {View} */
export function events(query) {
  const filter = {
    supervisor: query.get("supervisor") ?? "",
    type: query.get("type") ?? "",
    task: query.get("task") ?? "",
  };
  /** The event that the slider stands at; 0 follows the head. */
  let at = Math.max(0, Number.parseInt(query.get("at") ?? "", 10) || 0);
  let page = { found: /** @type {LogEvent[]} */ ([]), after: 0, through: 0 };
  /** The filters and position that `page` is for. @type {string | null} */
  let loadedFor = null;
  /** @type {StateSummary | null} */
  let state = null;
  const head = () => Math.max(store.cluster?.head.seq ?? 1, state?.seq ?? 1);
  const address = () =>
    new URLSearchParams(Object.entries({ ...filter, at: at ? `${at}` : "" }).filter(([, value]) => value));

  function changed() {
    history.replaceState(null, "", `#/events?${address()}`);
    store.redraw();
    refresh();
  }

  /** @param {number} seq */
  function goTo(seq) {
    at = seq;
    changed();
  }

  async function load() {
    const [wanted, chosen] = [address().toString(), Math.min(at, head())];
    if (state?.seq !== chosen) state = await get(chosen ? `v1/state?at=${chosen}` : "v1/state");
    const through = state?.seq ?? 0;
    if (wanted !== loadedFor || through - page.through > SHOWN_MAX) page = await latest(filter, through);
    else if (through > page.through) {
      const { events } = await readEvents({ ...filter, after: page.through, limit: SHOWN_MAX });
      page = { ...page, through, found: [...page.found, ...events.filter((event) => event.seq <= through)] };
    }
    if (page.found.length > SHOWN_MAX)
      page.after = page.found.splice(0, page.found.length - SHOWN_MAX).at(-1)?.seq ?? 0;
    loadedFor = wanted;
  }

  /** @param {keyof typeof filter} name */
  const setter = (name) => (/** @type {{ target: HTMLInputElement }} */ event) => {
    filter[name] = event.target.value.trim();
    changed();
  };

  /** @param {keyof typeof filter} name @param {string} label @param {string[][]} choices */
  function select(name, label, choices) {
    const all = [[`Any ${label.toLowerCase()}`, ""], ...choices];
    if (!all.some(([, value]) => value === filter[name])) all.push([filter[name], filter[name]]);
    const options = all.map(([text, value]) =>
      h("option", { value, "data-key": text, selected: value === filter[name] }, text),
    );
    return h("select", { "aria-label": label, onchange: setter(name) }, options);
  }

  function slider() {
    const position = Math.min(at || head(), head());
    const oninput = (/** @type {{ target: HTMLInputElement }} */ event) => goTo(event.target.valueAsNumber);
    const range = { type: "range", "aria-label": "Event", min: 1, max: head(), value: position, oninput };
    const step = (/** @type {number} */ by, /** @type {string} */ label, /** @type {string} */ sign) => {
      const disabled = position + by < 1 || position + by > head();
      return h("button.small", { "aria-label": label, disabled, onclick: () => goTo(position + by) }, sign);
    };
    return h(
      "div.card.body.row.slider",
      {},
      step(-1, "Previous event", "‹"),
      step(1, "Next event", "›"),
      h("input", range),
      h("span.mono", {}, `${position} / ${head()}`),
      at ? h("button.small.primary", { onclick: () => goTo(0) }, "Go live") : badge("live", "good"),
    );
  }

  function render() {
    const filters = [
      select(
        "supervisor",
        "Supervisor",
        store.supervisors.map(({ name }) => [name, name]),
      ),
      select("type", "Type", typeChoices()),
      h("input.narrow", {
        "aria-label": "Task",
        placeholder: "Task, as t12",
        value: filter.task,
        onchange: setter("task"),
      }),
    ];
    const lines = page.found.toReversed().map((event) => line(event, goTo));
    const older = page.after > 0 && empty(h("button.small", { onclick: () => goTo(page.after) }, "Older events"));
    // Opening an event stops the feed, which would otherwise carry it away.
    const log = card(
      "Log",
      filters,
      h("div", { onclick: () => at === 0 && goTo(page.through) }, lines),
      loadedFor !== null && !lines.length && empty("No event here passes the filter."),
      older,
    );
    return [
      heading("Events", "Every decision, in order. Drag the slider to see the state after any earlier one."),
      slider(),
      h("div.pair.uneven", {}, log, stateCard(state)),
    ];
  }
  return { title: "Events", load, render };
}
