// A table's damaged files: finding them, repairing them, and how its latest reread went.

import { askingButton, guarded, toast } from "./actions.js";
import { Refusal, send, supervisorPath } from "./api.js";
import { h } from "./dom.js";
import { count, plural, words } from "./format.js";
import { store } from "./store.js";
import { badge, callout, card, fileName, table, withCode } from "./widgets.js";

/** @param {DamagedFile[]} damaged */
const pathsOf = (damaged) => damaged.map(({ path }) => path);

/** One call checks files for some seconds. @param {string} path @returns {Promise<{ checked: number, damaged: DamagedFile[] }>} */
async function checkAll(path) {
  /** @type {RereadAnswer} */
  let answer = { checked: 0, damaged: [], next: null };
  let checked = 0;
  do {
    const request = { dry_run: true, after: answer.next, files: pathsOf(answer.damaged) };
    answer = await send("POST", path, JSON.stringify(request));
    checked += answer.checked;
  } while (answer.next);
  return { checked, damaged: answer.damaged };
}

/** @param {RereadStatus} reread */
function latest({ purpose, ended, error, removed_rows, added_rows }) {
  const work = `The latest ${words(purpose)}`;
  if (error) return callout("bad", `${work} changed nothing`, withCode(error));
  const outcome = ended ? `replaced ${plural(removed_rows, "row")} with ${count(added_rows)}` : "is under way";
  return h("p", {}, `${work} ${outcome}.`);
}

/** @param {string} path @param {DamagedFile[]} damaged @param {() => void} onRequested */
function offer(path, damaged, onRequested) {
  const rows = table(["File", "Damage", "#Rows"], damaged, (file) => [
    fileName(file.path),
    badge(file.damage, "bad"),
    count(file.rows),
  ]);
  const done = () => {
    onRequested();
    toast("good", "The repair is under way");
  };
  const repair = { label: "Repair", path, done, body: () => ({ files: pathsOf(damaged) }) };
  const detail = "What they held is read from Kafka again, and takes their place.";
  return [
    rows,
    h("div.row", {}, askingButton("Repair", `Repair ${plural(damaged.length, "file")}?`, detail, [repair])),
  ];
}

/** @param {string} name @returns {(status: SupervisorStatus) => Child} */
export function repairer(name) {
  const path = `${supervisorPath(name)}/repair`;
  /** What the last check found. @type {DamagedFile[]} */
  let found = [];
  let note = "";
  let isChecking = false;
  async function onclick() {
    note = "Reading every file…";
    isChecking = true;
    store.redraw();
    try {
      const { checked, damaged } = await checkAll(path);
      found = damaged;
      note = `Checked ${plural(checked, "file")}: ${count(damaged.length)} damaged.`;
    } catch (error) {
      note = Refusal.of(error).message;
    }
    isChecking = false;
    store.redraw();
  }
  function forget() {
    found = [];
    note = "";
  }
  return ({ table: { damaged_files = [], reread } }) => {
    const check = h("button.small", { ...guarded(isChecking), onclick }, "Check files");
    const damaged = found.length ? found : damaged_files;
    const isUnderWay = reread && !reread.ended;
    const said = h("p.muted", {}, withCode(note || "A check compares every file with its checksum in the log."));
    const content = [said, reread && latest(reread), damaged.length > 0 && !isUnderWay && offer(path, damaged, forget)];
    return card("Repair", check, h("div.body.stack.tight", {}, content));
  };
}
