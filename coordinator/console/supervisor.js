// One supervisor: its figures and controls, above a choice of tabs.

import { askingButton, button } from "./actions.js";
import { get, supervisorPath } from "./api.js";
import { backfill } from "./backfill.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { editor } from "./editor.js";
import { explainer } from "./explain.js";
import { bytes, clock, count, duration, plural, short } from "./format.js";
import { gaps, partitions } from "./partitions.js";
import { store } from "./store.js";
import { deadLetters, queries, schema } from "./table.js";
import { tasks } from "./tasks.js";
import { topics } from "./topics.js";
import { lagOf, rateOf, throughputOf } from "./trends.js";
import { troubleList, troublesOf } from "./troubles.js";
import { ago, badge, card, empty, heading, supervisorHref, tile } from "./widgets.js";

/** @typedef {{ load?(status: SupervisorStatus): Promise<void>, render(status: SupervisorStatus): Child }} Tab */

/** @param {string} name @returns {Tab} */
function activity(name) {
  /** @type {TaskStatus[] | null} */
  let history = null;
  const explain = explainer(name);
  const shown = {
    all: false,
    showAll() {
      shown.all = true;
      store.redraw();
    },
  };
  return {
    async load() {
      history = await get(`v1/tasks?all=true&supervisor=${encodeURIComponent(name)}`);
    },
    render: (status) => [
      h(
        "div.pair",
        {},
        card("Throughput", "rows a second", chart(throughputOf(status), "rows/s", "published")),
        card("Lag", "offsets, since this page opened", chart(lagOf(status), "offsets", "assigned")),
      ),
      status.several_topics ? topics(status) : partitions(status, shown),
      tasks(history ?? status.tasks),
      gaps(status),
      !status.several_topics && h("div.pair", {}, backfill(status), explain()),
    ],
  };
}

/** @param {string} name @returns {Tab} */
function letters(name) {
  /** @type {DeadLetter[] | null} */
  let latest = null;
  let loadedAt = -1;
  return {
    // They are read from the warehouse, so only when there are others.
    async load({ dead_letters }) {
      if (dead_letters !== loadedAt) latest = await get(`${supervisorPath(name)}/dead-letters`);
      loadedAt = dead_letters;
    },
    render: (status) => deadLetters(status, latest),
  };
}

/** @param {string} name @returns {Tab} */
function spec(name) {
  let text = "";
  const edit = editor();
  return {
    async load() {
      text ||= JSON.stringify(await get(`${supervisorPath(name)}/spec`), (_, value) => value ?? undefined, 2);
    },
    render: () => (text ? edit(text) : empty("Loading…")),
  };
}

/** @type {[string, string, (name: string) => Tab][]} */
const TABS = [
  ["", "Activity", activity],
  ["schema", "Schema", () => ({ render: schema })],
  ["dead-letters", "Dead letters", letters],
  ["query", "Query", () => ({ render: queries })],
  ["spec", "Spec", spec],
];

/** @param {SupervisorStatus} supervisor */
function control({ name, state }) {
  const path = supervisorPath(name);
  if (state === "suspended" || state === "halted") {
    return button({ label: "Resume", path: `${path}/resume`, done: `Resumed ${name}` }, "primary");
  }
  const detail =
    "Its tasks publish what they have read, and stop. Records that Kafka expires before it is resumed are lost.";
  return askingButton("Suspend", `Suspend ${name}?`, detail, [
    { label: "Suspend", path: `${path}/suspend`, done: `Suspended ${name}` },
  ]);
}

/** @param {SupervisorStatus} status */
function tiles(status) {
  const through = status.complete_through;
  const held = status.waiting_on.includes("transaction");
  return h(
    "div.tiles",
    { "data-key": "tiles" },
    tile("Lag", count(status.lag), held ? "a transaction is open" : `${duration(status.lag_seconds)} behind`),
    tile("Rows a second", short(rateOf(status)), `published ${ago(status.published_at)}`),
    tile("Rows", count(status.rows), `${plural(status.table.segments, "file")}, ${bytes(status.bytes)} written`),
    status.filtered ? tile("Filtered", count(status.filtered), "records that gave no row") : null,
    tile(
      "Dead letters",
      count(status.dead_letters),
      status.dead_letters ? "records that did not decode" : "every record decoded",
      status.dead_letters ? "warn" : undefined,
    ),
    tile(
      "Complete through",
      through ? [clock(through), h("small", {}, " UTC")] : "–",
      through ? ago(through) : status.backfills.length ? "known after the backfill" : "not yet known",
    ),
  );
}

/** @param {string} name @param {string} chosen @returns {View} */
export function supervisor(name, chosen) {
  const [current, , open] = TABS.find(([slug]) => slug === chosen) ?? TABS[0];
  const tab = open(name);
  /** The child of a fan-in is not in the list. @type {SupervisorStatus | undefined} */
  let child;
  const listed = () => store.supervisors.find((each) => each.name === name);
  const find = () => listed() ?? child;
  const load = async () => {
    const isChild = store.supervisors.some((each) => each.topics?.some((topic) => topic.supervisor === name));
    child = isChild && !listed() ? await get(supervisorPath(name)).catch(() => undefined) : undefined;
    const status = find();
    if (status) await tab.load?.(status);
  };
  const render = () => {
    const status = find();
    if (!status) return heading(name, "There is no such supervisor.");
    // A template has no table of its own.
    const tabs = TABS.filter(([slug]) => !status.template || slug === "" || slug === "spec");
    const epoch = status.several_topics ? "" : ` · epoch ${status.epoch}`;
    const links = tabs.map(([slug, label]) =>
      h("a", { href: supervisorHref(name, slug), "aria-current": slug === current && "page" }, label),
    );
    return [
      heading(
        [name, badge(status.state)],
        ["Topic ", h("span.mono", {}, status.topic), ` · spec version ${status.spec_version}${epoch}`],
        h("a.button", { href: `#/events?supervisor=${encodeURIComponent(name)}` }, "View events"),
        control(status),
      ),
      troubleList(troublesOf(status)),
      tiles(status),
      h("nav.tabs", { "data-key": "tabs" }, links),
      h("div.stack", { "data-key": "tab" }, tab.render(status)),
    ];
  };
  return { title: name, load, render };
}
