// What surrounds every view: the sidebar, the outage banner, and the form that asks for a token.

import { hasToken, keepToken, now } from "./api.js";
import { conditionOf, worstFirst } from "./condition.js";
import { h, submitted } from "./dom.js";
import { clock, count, duration } from "./format.js";
import { refresh, store } from "./store.js";
import { supervisorHref, toneOf } from "./widgets.js";

const THEME = "stoplog-theme";
const THEMES = ["system", "light", "dark"];
const LISTED_MAX = 20;

const theme = () => localStorage.getItem(THEME) ?? THEMES[0];

export function applyTheme() {
  document.documentElement.dataset.theme = theme();
}

function nextTheme() {
  localStorage.setItem(THEME, THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  applyTheme();
  store.redraw();
}

/** @param {string} token */
function signIn(token) {
  keepToken(token);
  refresh();
}

/** A reload leaves nothing of the cluster on the page or in memory. */
function signOut() {
  sessionStorage.clear();
  location.reload();
}

/** @param {number} troubles */
export function sidebar(troubles) {
  const { node, session, supervisors, outage } = store;
  const here = `${location.hash.split("?")[0] || "#/"}/`;
  /** @param {string} href @param {Child[]} content */
  const link = (href, ...content) =>
    h("a", { href, "data-key": href, "aria-current": here.startsWith(`${href}/`) && "page" }, content);
  const worst = worstFirst(supervisors).slice(0, LISTED_MAX);
  const listed = worst.map((each) => {
    const condition = outage ? "unknown" : conditionOf(each);
    const dot = h(`i.dot.${toneOf(condition)}`, { title: condition });
    return link(supervisorHref(each.name), dot, h("span", { title: each.name }, each.name));
  });
  const more = supervisors.length - listed.length;
  return [
    h("a.brand", { href: "#/" }, h("img", { src: "console/logo.svg", alt: "" }), "Stoplog"),
    h("nav", {}, link("#/", "Overview", troubles > 0 && h("b.count", {}, troubles)), link("#/events", "Events")),
    h(
      "nav.listed",
      {},
      listed.length > 0 && h("span.label", {}, "Supervisors"),
      listed,
      more > 0 && h("a", { href: "#/" }, h("span.muted", {}, `and ${count(more)} more`)),
    ),
    h(
      "footer",
      {},
      node && h("p", {}, `Served by ${node.name} · v${node.version}`),
      session?.secured && h("p", {}, `Token ${session.name} · ${session.admin ? "admin" : "read only"}`),
      h(
        "div.row",
        { "data-key": "buttons" },
        h("button.small", { onclick: nextTheme, "data-repeats": true }, `Theme: ${theme()}`),
        session?.secured && h("button.small", { onclick: signOut }, "Sign out"),
      ),
    ),
  ];
}

/** @returns {{ title: string, meaning: Child } | null} */
export function outageText() {
  const { outage, node } = store;
  if (!outage) return null;
  if (outage.code === "no-quorum") {
    const meaning = `${node?.name ?? "This coordinator"} cannot reach a majority of the coordinators. Until it does, nothing can be published or changed through it. Published tables stay readable from the warehouse. Start the missing coordinators, or mend the network between them.`;
    return { title: "No quorum", meaning };
  }
  if (outage.code === "not-initialized") {
    const command = h("code", {}, `stoplog cluster init --warehouse URL ${node?.address ?? "ADDR"} …`);
    const meaning = ["This coordinator is waiting for ", command, " with every coordinator's address."];
    return { title: "No cluster yet", meaning };
  }
  if (outage.code === "unreachable" || outage.code === "stale") {
    const title = outage.code === "stale" ? "Out of date" : "No answer";
    return { title, meaning: `${outage.message}. The cluster may be well: every coordinator serves this console.` };
  }
  return { title: "The status cannot be read", meaning: outage.message };
}

export function alarm() {
  const text = outageText();
  if (!text) return null;
  const { asOf, cluster, outage } = store;
  const age = duration((now() - asOf) / 1000);
  return h(
    `div.alarm.${outage?.code === "not-initialized" ? "busy" : "bad"}`,
    { role: "alert" },
    h("h2", {}, text.title),
    h("p", {}, text.meaning),
    cluster && h("p", { "aria-live": "off" }, h("b", {}, `What follows is as of ${clock(asOf)} UTC, ${age} ago.`)),
  );
}

export function tokenForm() {
  const input = {
    name: "token",
    type: "password",
    required: true,
    autofocus: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "off",
  };
  return h(
    "form.card.body.stack.gate",
    { "data-key": "gate", onsubmit: submitted((field) => signIn(field("token"))) },
    h("h1", {}, "This cluster needs a token"),
    h(
      "p.muted",
      {},
      "A read token shows everything, and an admin token can also change it. It is kept until this tab closes.",
    ),
    h("label", {}, "Token", h("input", input)),
    h("button.primary", {}, "Sign in"),
    hasToken() && h("p.refused", { role: "alert" }, `Refused: ${store.outage?.message}.`),
  );
}
