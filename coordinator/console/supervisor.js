// One supervisor: its figures and controls, above a choice of tabs.

import { get } from "./api.js";
import { backfill } from "./backfill.js";
import { chart, stateStrip } from "./chart.js";
import { lagOf, shownCondition } from "./condition.js";
import { controls } from "./controls.js";
import { h } from "./dom.js";
import { specTab } from "./editor.js";
import { erasesTab } from "./erases.js";
import { explainer } from "./explain.js";
import { filesTab } from "./files.js";
import { bytes, clock, count, duration, plural, short } from "./format.js";
import { gaps, partitions } from "./partitions.js";
import { queries } from "./readers.js";
import { isFanInChild, store } from "./store.js";
import { deadLettersTab, rowsTab, schema } from "./table.js";
import { tasks } from "./tasks.js";
import { topicList } from "./topics.js";
import { Trends } from "./trends.js";
import { troubleList, troublesOf } from "./troubles.js";
import { ago, badge, card, heading, supervisorHref, tile } from "./widgets.js";

/** @param {string} name @param {Trends} trends @returns {Tab} */
function activity(name, trends) {
  /** @type {TaskStatus[]} */
  let recent = [];
  const explain = explainer(name);
  const topics = topicList();
  const shown = {
    all: false,
    showAll() {
      shown.all = true;
      store.redraw();
    },
  };
  return {
    async load() {
      recent = await get(`v1/tasks?all=true&supervisor=${encodeURIComponent(name)}`);
    },
    render: (status) => [
      h(
        "div.pair",
        {},
        card("Throughput", "rows a second", chart(trends.throughput(status), "rows/s", "published")),
        card("Lag", "offsets", chart(trends.lag(name), "offsets", "assigned")),
      ),
      card("State over time", "up to an hour", stateStrip(trends.of(name))),
      status.several_topics ? topics(status) : partitions(status, shown),
      tasks([...status.tasks, ...status.jobs], recent),
      gaps(status),
      !status.several_topics && h("div.pair", { "data-key": "tools" }, backfill(status), explain(status)),
    ],
  };
}

/** @type {[string, string, (name: string, trends: Trends) => Tab][]} */
const TABS = [
  ["", "Activity", activity],
  ["rows", "Rows", rowsTab],
  ["files", "Files", filesTab],
  ["schema", "Schema", () => ({ render: schema })],
  ["dead-letters", "Dead letters", deadLettersTab],
  ["erase", "Erase", erasesTab],
  ["query", "Query", () => ({ render: queries })],
  ["spec", "Spec", specTab],
];

/** @param {SupervisorStatus} status */
function lagTile(status) {
  if (lagOf(status) === null) return tile("Lag", "unknown", "Kafka has not been seen");
  const isInTransaction = status.waiting_on.includes("transaction");
  const note = isInTransaction ? "a transaction is open" : `${duration(status.lag_seconds)} behind`;
  return tile("Lag", count(lagOf(status)), note);
}

/** @param {SupervisorStatus} status @param {Trends} trends */
function tiles(status, trends) {
  const { complete_through: through, table } = status;
  return h(
    "div.tiles",
    { "data-key": "tiles" },
    lagTile(status),
    tile("Rows a second", short(trends.rate(status)), `published ${ago(status.published_at)}`),
    tile("Rows", count(status.rows), `${plural(table.segments, "file")}, ${bytes(status.bytes)} written`),
    table.key?.length ? tile("Changes", count(table.unresolved ?? 0), "wait to be applied") : null,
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

/** @param {SupervisorStatus} status */
function subtitle({ topic, several_topics, parent, spec_version, epoch, table }) {
  return [
    [several_topics ? "Topics " : "Topic ", h("span.mono", {}, topic)],
    parent && [" · part of ", h("a", { href: supervisorHref(parent) }, parent)],
    table.key?.length ? ` · keyed by ${table.key.join(", ")}` : null,
    table.catalog && ` · catalog ${table.catalog.name}`,
    ` · spec version ${spec_version}`,
    !several_topics && ` · epoch ${epoch}`,
  ];
}

/** The samples of the last supervisor that was open, which its tabs share. @type {{ name: string, trends: Trends } | null} */
let last = null;

/** @param {string} name @param {string} chosen @returns {View} */
export function supervisor(name, chosen) {
  if (last?.name !== name) last = { name, trends: new Trends(name) };
  const { trends } = last;
  const [current, , open] = TABS.find(([slug]) => slug === chosen) ?? TABS[0];
  const tab = open(name, trends);
  const find = () => [...store.supervisors, store.child].find((each) => each?.name === name);
  const load = async () => {
    const status = find();
    if (status) await Promise.all([trends.load(), tab.load?.(status)]);
  };
  const render = () => {
    const status = find();
    if (!status)
      return heading(name, isFanInChild(store.supervisors, name) ? "Loading…" : "There is no such supervisor.");
    // A template has no table of its own.
    const tabs = TABS.filter(([slug]) => !status.template || slug === "" || slug === "spec");
    const links = tabs.map(([slug, label]) =>
      h("a", { href: supervisorHref(name, slug), "aria-current": slug === current && "page" }, label),
    );
    return [
      heading(
        [name, badge(shownCondition(status))],
        subtitle(status),
        h("a.button", { href: `#/events?supervisor=${encodeURIComponent(name)}` }, "View events"),
        controls(status),
      ),
      troubleList(troublesOf(status)),
      tiles(status, trends),
      h("nav.tabs", { "data-key": "tabs" }, links),
      h("div.stack", { "data-key": "tab" }, tab.render(status)),
    ];
  };
  return { title: name, supervisor: name, load, render };
}
