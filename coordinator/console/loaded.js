// What a view loads from the warehouse: kept current, at a pace that follows its cost.

import { getSlow, now } from "./api.js";
import { clock } from "./format.js";
import { store } from "./store.js";

/** After a load, it rests this many times as long as that took. */
const REST_FACTOR = 10;

/** @template T */
export class Loaded {
  /** Null until it has been loaded. @type {T | null} */
  value = null;
  #path;
  #version = "";
  #loadedAt = 0;
  #restUntil = 0;

  /** @param {string} path */
  constructor(path) {
    this.#path = path;
  }

  /** @param {string} [version] It is loaded only if this has changed. Without one, it may have changed at any time. */
  async load(version) {
    const began = performance.now();
    const wanted = `${store.generation} ${version ?? began}`;
    if (wanted === this.#version || began < this.#restUntil) return;
    const askedAt = now();
    this.value = await getSlow(this.#path);
    this.#version = wanted;
    this.#loadedAt = askedAt;
    this.#restUntil = performance.now() + REST_FACTOR * (performance.now() - began);
  }

  get asOf() {
    return this.value === null ? "" : `as of ${clock(this.#loadedAt)} UTC`;
  }
}
