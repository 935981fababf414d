// Calls the coordinator that served the page.

const TOKEN = "stoplog-token";
const TIMEOUT_MS = 10_000;
const SLOW_TIMEOUT_MS = 60_000;
/** The `Date` header has whole seconds, so a smaller difference is not skew. */
const SKEW_MIN_MS = 3_000;

let skew = 0;

/** An error's `code` is the API's, or `unreachable` or `stale`. */
export class Refusal extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }

  /** @param {unknown} error */
  static of(error) {
    return error instanceof Refusal ? error : new Refusal("internal", String(error));
  }
}

/** The coordinator's clock, which event times are to be compared with. */
export const now = () => Date.now() + skew;

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** Keeps a token for as long as the tab is open. @param {string} token */
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);

/** @param {string} name */
export const supervisorPath = (name) => `v1/supervisors/${encodeURIComponent(name)}`;

/** A reviver that keeps the digits of an integer which JavaScript would round. @param {string} _ @param {unknown} value @param {{ source?: string }} [token] */
function keepLargeIntegers(_, value, token) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && token?.source && JSON.rawJSON ? JSON.rawJSON(token.source) : value;
}

/** @param {Response} response */
async function bodyOf(response) {
  const text = await response.text();
  // A reviver is slow, and only this many digits can be rounded.
  return JSON.parse(text, /[^\w.]\d{16}/.test(text) ? keepLargeIntegers : undefined);
}

/** A request that is repeated with the same key takes effect once. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * @param {string} method @param {string} path Relative, so that a proxy may add a prefix.
 * @param {{ text?: string, key?: string, isSlow?: boolean }} [options]
 */
async function exchange(method, path, { text, key, isSlow = method !== "GET" } = {}) {
  const headers = new Headers(hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {});
  if (key) headers.set("Idempotency-Key", key);
  const signal = AbortSignal.timeout(isSlow ? SLOW_TIMEOUT_MS : TIMEOUT_MS);
  const response = await fetch(path, { method, headers, signal, body: text, cache: "no-store" }).catch(() => null);
  const body = response ? await bodyOf(response).catch(() => undefined) : undefined;
  if (!response || body === undefined) throw new Refusal("unreachable", `${location.host} did not answer`);
  const ahead = Date.parse(response.headers.get("date") ?? "") - Date.now();
  skew = Math.abs(ahead) > SKEW_MIN_MS ? ahead : 0;
  if (!response.ok) throw new Refusal(body?.error?.code ?? "internal", body?.error?.message ?? response.statusText);
  return body;
}

/** @param {string} method @param {string} path @param {string} [text] @param {string} [key] */
export const send = (method, path, text, key) => exchange(method, path, { text, key });

/** @param {string} path */
export const get = (path) => send("GET", path);

/** For what is read from the warehouse or from Kafka. @param {string} path */
export const getSlow = (path) => exchange("GET", path, { isSlow: true });

/** Empty values are left out. @param {Record<string, string | number>} values */
export function queryOf(values) {
  const given = Object.entries(values).filter(([, value]) => value !== "");
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
}

/** @param {Record<string, string | number>} query @returns {Promise<LogEvent[]>} */
export const readEvents = (query) => getSlow(`v1/events?${queryOf(query)}`);
