// Chooses the view from the address, and draws the page.

import { byId, h, patch } from "./dom.js";
import { newSpec } from "./editor.js";
import { events } from "./events.js";
import { overview } from "./overview.js";
import { alarm, applyTheme, outageText, sidebar, tokenForm } from "./shell.js";
import { needsToken, refresh, show, store, watchAge } from "./store.js";
import { supervisor } from "./supervisor.js";
import { allTroubles } from "./troubles.js";
import { callout } from "./widgets.js";
import { wizard } from "./wizard.js";

/** @returns {View} */
function chosenView() {
  const [path, query] = location.hash.slice(2).split("?");
  // Names have only characters that an address leaves as they are.
  const [section, name, tab] = path.split("/");
  if (section === "supervisors" && name) return supervisor(name, tab ?? "");
  if (section === "events") return events(new URLSearchParams(query));
  if (section === "new") return wizard();
  return section === "apply" ? newSpec() : overview(new URLSearchParams(query));
}

/** @param {number} troubleCount */
function pageTitle(troubleCount) {
  if (needsToken()) return "Sign in";
  const outage = outageText();
  if (outage) return outage.title;
  const prefix = troubleCount ? `(${troubleCount}) ` : "";
  return prefix + store.view?.title;
}

function draw() {
  const { view, viewError, cluster, outage } = store;
  const troubleCount = cluster && !outage ? allTroubles(cluster, store.supervisors).length : 0;
  patch(byId("side"), sidebar(troubleCount));
  patch(byId("alarm"), !needsToken() && alarm());
  const failure = viewError && !outage && callout("bad", "Part of this page could not be loaded", viewError.message);
  const content = cluster && [failure, h("div.stack", { "data-key": "view" }, view?.render())];
  patch(byId("view"), needsToken() ? tokenForm() : content);
  byId("view").classList.toggle("stale", Boolean(outage && cluster));
  document.title = `${pageTitle(troubleCount)} · Stoplog`;
}

function navigate() {
  show(chosenView());
  byId("view").replaceChildren();
  scrollTo(0, 0);
  draw();
  refresh();
}

/** The second click of a double click would land on whatever the first has put there. @param {MouseEvent} event */
function ignoreRepeatedClick(event) {
  const button = event.target instanceof Element && event.target.closest("button:not([data-repeats])");
  if (!button || event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
}

store.redraw = draw;
applyTheme();
watchAge();
addEventListener("click", ignoreRepeatedClick, { capture: true });
addEventListener("hashchange", navigate);
navigate();
