// The state after one event, as replaying the log gives it.

import { getSlow } from "./api.js";
import { conditionOf } from "./condition.js";
import { h } from "./dom.js";
import { count, moment, offsets, words } from "./format.js";
import { store } from "./store.js";
import { badge, card, empty, facts } from "./widgets.js";

const SUPERVISORS_SHOWN_MAX = 20;
/** A sample that is further from the event than this says nothing about it. */
const SAMPLE_WITHIN_MS = 10_000;

/** The log says `running` also while Kafka or the warehouse fails, so health comes from the leader's samples. */
export class PastState {
  /** @type {StateSummary | null} */
  state = null;
  /** Each supervisor's state in the sample nearest to the event, by its id. @type {Map<number, string>} */
  #sampled = new Map();
  #seq = 0;
  #loadedFor = "";

  /** @param {number} seq 0 for the last event. */
  async load(seq) {
    const wanted = `${store.generation} ${seq} ${seq || store.cluster?.head.seq}`;
    if (wanted === this.#loadedFor) return;
    /** @type {StateSummary} */
    const state = await getSlow(seq ? `v1/state?at=${seq}` : "v1/state");
    this.#sampled = seq ? await statesNear(Date.parse(state.time)) : new Map();
    this.state = state;
    this.#seq = seq;
    this.#loadedFor = wanted;
  }

  /** @param {SupervisorStatus} logged */
  #condition({ id, state }) {
    const live = this.#seq === 0 && store.supervisors.find((each) => each.id === id);
    if (live) return conditionOf(live);
    if (state !== "running") return state;
    const sampled = this.#sampled.get(id);
    return sampled === "running" || sampled === "unhealthy" ? sampled : "health not recorded";
  }

  /** @param {number} wanted As for `load`. @param {string} only The name of a supervisor, or empty for all. */
  render(wanted, only) {
    if (!this.state) return card("State", null, empty("Loading…"));
    const { seq, time, hash, workers, supervisors } = this.state;
    const chosen = supervisors.filter(({ name, parent }) => !only || name === only || parent === only);
    const shown = chosen.slice(0, SUPERVISORS_SHOWN_MAX).map((each) => summary(each, this.#condition(each)));
    const more = chosen.length - shown.length;
    const general = facts([
      ["Time", moment(time)],
      ["Hash", h("span.mono", { title: hash }, hash.slice(0, 16))],
      ["Workers", workers.map((worker) => worker.name).join(", ") || "none"],
    ]);
    const rest = more > 0 && empty(`Choose a supervisor to see any of ${count(more)} more.`);
    const aside = [wanted > 0 && wanted !== seq && badge("replaying", "busy"), h("span", {}, `after event ${seq}`)];
    return card("State", aside, h("div.body", {}, general), shown, rest);
  }
}

/** @param {number} time */
async function statesNear(time) {
  const [since, until] = [time - SAMPLE_WITHIN_MS, time + SAMPLE_WITHIN_MS].map((at) => new Date(at).toISOString());
  /** @type {{ id: number, samples: TrendSample[] }[]} */
  const trends = await getSlow(`v1/history?since=${since}&until=${until}`).catch(() => []);
  const distance = (/** @type {TrendSample} */ { at }) => Math.abs(Date.parse(at) - time);
  const nearest = (/** @type {TrendSample[]} */ samples) => samples.toSorted((a, b) => distance(a) - distance(b))[0];
  return new Map(trends.map(({ id, samples }) => [id, nearest(samples)?.state]));
}

/** @param {SupervisorStatus} supervisor @param {string} condition */
function summary({ name, rows, cursor, tasks }, condition) {
  const running = tasks.map((task) => `${task.id} ${words(task.status)} on ${task.worker}`).join(", ");
  const title = h("div.row.wrap", {}, h("span.name.prose", {}, name), badge(condition));
  const pairs = facts([
    ["Rows", count(rows)],
    ["Cursor", offsets(cursor)],
    ["Tasks", running || "none"],
  ]);
  return h("div.body.ruled", {}, title, pairs);
}
