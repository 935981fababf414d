// The answer to the last question that was put to one route. An earlier answer that comes late is dropped.

import { Refusal, send } from "./api.js";
import { store } from "./store.js";

/** After these, the same question may get another answer. */
const TRANSIENT = ["unreachable", "no-quorum", "kafka-unavailable"];

/** @template T */
export class Question {
  /** @type {T | null} */
  value = null;
  problem = "";
  isLoading = false;
  #path;
  #asked = "";

  /** @param {string} path */
  constructor(path) {
    this.#path = path;
  }

  /** Asks, unless it has the answer or is waiting for it. @param {object} question */
  async ask(question) {
    const text = JSON.stringify(question);
    if (text === this.#asked) return;
    this.#asked = text;
    this.isLoading = true;
    store.redraw();
    const answer = await send("POST", this.#path, text).catch(Refusal.of);
    if (text !== this.#asked) return;
    const isRefused = answer instanceof Refusal;
    this.value = isRefused ? null : answer;
    this.problem = isRefused ? answer.message : "";
    this.isLoading = false;
    if (isRefused && TRANSIENT.includes(answer.code)) this.#asked = "";
    store.redraw();
  }

  forget() {
    this.value = null;
    this.problem = "";
    this.isLoading = false;
    this.#asked = "";
  }
}
