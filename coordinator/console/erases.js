// Erasing a table's rows: a count first, then the erase, and the list of those so far.

import { askingButton, guarded, toast } from "./actions.js";
import { get, supervisorPath } from "./api.js";
import { h } from "./dom.js";
import { count, moment, plural } from "./format.js";
import { Question } from "./question.js";
import { badge, callout, card, empty, eventLink, table, textBox, withCode } from "./widgets.js";

/** @param {EraseStatus} erase */
function showSalt({ id, salt }) {
  const meaning = `Keep the salt \`${salt}\`. It is shown only now, and ties the receipt to your condition.`;
  toast("warn", `Erase ${id} is under way`, meaning);
}

/** @param {string} name @param {string} where @param {EraseStatus} counted */
function offer(name, where, { rows, dead_letters, files, unreached }) {
  const matches = `${plural(rows, "row")} and ${plural(dead_letters, "dead letter")}`;
  const detail = [
    h("pre", {}, where),
    h("p", {}, "This cannot be undone, and time travel starts again from here. It cannot reach:"),
    h(
      "ul",
      {},
      unreached.map((place) => h("li", {}, withCode(place))),
    ),
  ];
  const path = `${supervisorPath(name)}/erase`;
  const erase = { label: "Erase", path, done: showSalt, danger: true, body: () => ({ where, yes: true }) };
  const confirm = askingButton("Erase", `Erase ${matches} for good?`, detail, [erase], "danger");
  return h("div.row", {}, h("span", {}, `${matches} match, in ${plural(files, "file")}.`), confirm);
}

/** @param {string} name @param {EraseStatus} erase */
function cancelButton(name, { id }) {
  const path = `${supervisorPath(name)}/erases/${id}`;
  const cancel = { label: "Stop it", method: "DELETE", path, done: `Stopped erase ${id}`, danger: true };
  return askingButton("Stop", `Stop erase ${id}?`, "What it has removed stays removed.", [cancel], "small");
}

/** @param {string} name @param {EraseStatus[]} erases */
function list(name, erases) {
  const titles = ["#Event", "Requested", "State", "#Rows", "#Dead letters", "#Files", ""];
  const cells = (/** @type {EraseStatus} */ erase) => [
    eventLink(erase.id),
    moment(erase.requested_at),
    [badge(erase.state ?? ""), erase.waiting_for && h("div.muted.note", {}, withCode(erase.waiting_for))],
    count(erase.rows),
    count(erase.dead_letters),
    count(erase.files),
    !erase.ended_at && cancelButton(name, erase),
  ];
  const newestFirst = erases.toSorted((a, b) => Number(b.id) - Number(a.id));
  const content = erases.length ? table(titles, newestFirst, cells, ({ id }) => `${id}`) : empty("None yet.");
  return card("Erases and discards", null, content);
}

/** @param {string} name @returns {Tab} */
export function erasesTab(name) {
  /** @type {EraseStatus[] | null} */
  let erases = null;
  /** @type {Question<EraseStatus>} */
  const counted = new Question(`${supervisorPath(name)}/erase`);
  let where = "";
  /** @param {string} text */
  function countMatches(text) {
    where = text;
    counted.forget();
    if (where) counted.ask({ where, dry_run: true });
  }
  function answer() {
    if (counted.isLoading) return h("p.muted", {}, "Reading every file…");
    if (counted.problem) return callout("bad", "It cannot be counted", withCode(counted.problem));
    if (counted.value) return offer(name, where, counted.value);
    return h("p.muted", {}, "Type a condition on the table's columns and press Enter. That only counts what matches.");
  }
  return {
    async load() {
      erases = await get(`${supervisorPath(name)}/erases`);
    },
    render() {
      const condition = Object.assign(textBox("Condition", where, "email = '…'", countMatches), guarded());
      return [
        card("Erase rows", null, h("div.body.stack.tight", {}, condition, answer())),
        erases && list(name, erases),
      ];
    },
  };
}
