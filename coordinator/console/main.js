// Chooses the view from the address, and draws the page.

import { byId, h, patch } from "./dom.js";
import { newSpec } from "./editor.js";
import { events } from "./events.js";
import { overview } from "./overview.js";
import { alarm, applyTheme, outageText, sidebar, tokenForm, troubleCount } from "./shell.js";
import { needsToken, refresh, store } from "./store.js";
import { supervisor } from "./supervisor.js";
import { callout } from "./widgets.js";

/** @returns {View} */
function chosenView() {
  const [path, query] = location.hash.slice(2).split("?");
  // Names have only characters that an address leaves as they are.
  const [section, name, tab] = path.split("/");
  if (section === "supervisors" && name) return supervisor(name, tab ?? "");
  if (section === "events") return events(new URLSearchParams(query));
  return section === "apply" ? newSpec() : overview();
}

function draw() {
  const { view, viewError, cluster, outage } = store;
  patch(byId("side"), sidebar());
  patch(byId("alarm"), !needsToken() && alarm());
  const failure = viewError && !outage && callout("bad", "Part of this page could not be loaded", viewError.message);
  const content = cluster && [failure, h("div.stack", { "data-key": "view" }, view?.render())];
  patch(byId("view"), needsToken() ? tokenForm() : content);
  byId("view").classList.toggle("stale", Boolean(outage && cluster));
  const troubles = troubleCount() ? `(${troubleCount()}) ` : "";
  document.title = `${needsToken() ? "Sign in" : (outageText()?.[0] ?? troubles + view?.title)} · Stoplog`;
}

function navigate() {
  Object.assign(store, { view: chosenView(), viewError: null });
  byId("view").replaceChildren();
  scrollTo(0, 0);
  draw();
  refresh();
}

store.redraw = draw;
applyTheme();
addEventListener("hashchange", navigate);
navigate();
