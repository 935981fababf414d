// A supervisor's table: its newest rows, its columns, and its dead letters.

import { askingButton } from "./actions.js";
import { supervisorPath } from "./api.js";
import { h } from "./dom.js";
import { bytes, count, moment, plural } from "./format.js";
import { Loaded } from "./loaded.js";
import { reloadView, store } from "./store.js";
import { badge, card, empty, table } from "./widgets.js";

const ROWS_SHOWN = 50;
const CELL_CHARACTERS_MAX = 500;

/** @param {unknown} value */
export function valueCell(value) {
  if (value === null || value === undefined) return h("span.muted", {}, "null");
  const text = (typeof value === "string" ? value : JSON.stringify(value)).slice(0, CELL_CHARACTERS_MAX);
  return h("span.mono.clipped", { title: text }, text);
}

/** The record's own columns come before those that say where it was. @param {string[]} names */
export const ownFirst = (names) => names.toSorted((a, b) => Number(a.startsWith("_")) - Number(b.startsWith("_")));

/** @param {Row[]} rows */
function grid(rows) {
  const names = ownFirst(Object.keys(rows[0]));
  // The space keeps `table` from taking a leading `#` for its mark of a column of numbers.
  const titles = names.map((name) => ` ${name}`);
  return table(titles, rows, (row) => names.map((name) => valueCell(row[name])));
}

/** @param {string} name @returns {Tab} */
export function rowsTab(name) {
  /** @type {Loaded<Row[]>} */
  const rows = new Loaded(`${supervisorPath(name)}/rows?limit=${ROWS_SHOWN}`);
  let follows = true;
  const onclick = () => {
    follows = !follows;
    store.redraw();
    reloadView();
  };
  return {
    async load(status) {
      if (follows) await rows.load(`${status.rows} ${status.spec_version} ${status.table.projected}`);
    },
    render() {
      const content = rows.value?.length ? grid(rows.value) : empty(rows.value ? "No rows yet." : "Loading…");
      const toggle = h("button.small", { onclick }, follows ? "Hold still" : "Follow");
      return card("Newest rows", [h("span", {}, rows.asOf), toggle], content);
    },
  };
}

/** @param {SupervisorStatus} supervisor */
export function schema({ columns, table: { key = [] }, rescued_by_column = {} }) {
  const rescued = new Map(Object.entries(rescued_by_column));
  const rows = table(["Column", "Type", ""], columns, ({ name, type, retired }) => [
    h("span.name.prose", {}, name),
    h("span.mono.prose", {}, type),
    h(
      "div.row",
      {},
      key.includes(name) && badge("key", "busy"),
      retired && badge("no longer filled", "warn"),
      rescued.has(name) && badge(`${plural(rescued.get(name) ?? 0, "value")} rescued`, "warn"),
    ),
  ]);
  return card("Schema", plural(columns.length, "column"), rows);
}

/** @param {SupervisorStatus} supervisor */
function retryButton({ name, dead_letters }) {
  return askingButton(
    "Retry",
    `Decode ${plural(dead_letters, "dead letter")} again?`,
    "Those that fit the current spec become rows of the table. The rest stay dead letters.",
    [{ label: "Retry", path: `${supervisorPath(name)}/dead-letters/retry`, done: "The retry is under way" }],
    "small",
  );
}

/** @param {string} name @returns {Tab} */
export function deadLettersTab(name) {
  /** @type {Loaded<DeadLetter[]>} */
  const letters = new Loaded(`${supervisorPath(name)}/dead-letters`);
  /** @param {SupervisorStatus} status */
  function render(status) {
    if (!status.dead_letters) return card("Dead letters", null, empty("It has no dead letters."));
    if (!letters.value) return card("Dead letters", null, empty("Loading…"));
    const rows = table(["#Partition", "#Offset", "Time", "Reason and record", "#Size"], letters.value, (letter) => [
      [letter.topic && h("div.muted.note", {}, letter.topic), letter.partition],
      letter.offset,
      moment(letter.timestamp),
      [h("div.prose", {}, letter.reason), h("pre.record", {}, letter.value)],
      bytes(letter.bytes),
    ]);
    const aside = [
      `the latest ${count(letters.value.length)} of ${count(status.dead_letters)}, ${letters.asOf}`,
      status.retrying_dead_letters ? badge("retrying") : retryButton(status),
    ];
    return card("Dead letters", aside, rows);
  }
  // A retry can change every reason and no count, so they have no version.
  return { load: () => letters.load(), render };
}
