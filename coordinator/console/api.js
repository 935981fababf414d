// Calls the coordinator that served the page.

const TOKEN = "stoplog-token";
const READ_TIMEOUT_MS = 10_000;
const WRITE_TIMEOUT_MS = 30_000;
/** The `Date` header has whole seconds, so a smaller difference is not skew. */
const SKEW_MIN_MS = 3_000;

let skew = 0;

/** An error's `code` is the API's, or `unreachable`. */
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

/** Keeps a token for as long as the tab is open. @param {string | null} token */
export function keepToken(token) {
  if (token) sessionStorage.setItem(TOKEN, token);
  else sessionStorage.removeItem(TOKEN);
}

/** @param {string} name */
export const supervisorPath = (name) => `v1/supervisors/${encodeURIComponent(name)}`;

/** @param {string} method @param {string} path Relative, so that a proxy may add a prefix. @param {string} [text] */
async function exchange(method, path, text) {
  const headers = new Headers(hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {});
  if (method !== "GET") headers.set("Idempotency-Key", crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const signal = AbortSignal.timeout(method === "GET" ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS);
  const response = await fetch(path, { method, headers, signal, body: text, cache: "no-store" }).catch(() => null);
  const body = await response?.json().catch(() => undefined);
  if (!response || body === undefined) {
    const unknown = method === "GET" ? "" : ", so the change may or may not have been made";
    throw new Refusal("unreachable", `${location.host} did not answer${unknown}`);
  }
  const ahead = Date.parse(response.headers.get("date") ?? "") - Date.now();
  skew = Math.abs(ahead) > SKEW_MIN_MS ? ahead : 0;
  if (!response.ok) throw new Refusal(body?.error?.code ?? "internal", body?.error?.message ?? response.statusText);
  return { body, headers: response.headers };
}

/** @param {string} method @param {string} path @param {string} [text] */
export const send = async (method, path, text) => (await exchange(method, path, text)).body;

/** @param {string} path */
export const get = (path) => send("GET", path);

/**
 * Events, oldest first, and the last one that was looked at. Empty filters are left out.
 * @param {Record<string, string | number>} query @returns {Promise<{ events: LogEvent[], through: number }>}
 */
export async function readEvents(query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value === "" ? [] : [[name, String(value)]]));
  const { body, headers } = await exchange("GET", `v1/events?${new URLSearchParams(given)}`);
  return { events: body, through: Number(headers.get("stoplog-through")) };
}
