// The topics of a supervisor that reads several, each with a link to the child that reads it.

import { h } from "./dom.js";
import { count, duration, plural } from "./format.js";
import { badge, card, empty, supervisorHref, table } from "./widgets.js";

/** Trouble comes first. @param {SupervisorStatus} status */
export function topics({ topics: all = [], template }) {
  const sorted = all.toSorted((a, b) => Number(!a.error) - Number(!b.error));
  const list = table(
    ["Topic", "State", "#Lag", "#Behind", "#Rows", "#Dead letters"],
    sorted,
    (each) => [
      h("a.name", { href: supervisorHref(each.supervisor) }, each.topic),
      h("div.row", {}, badge(each.state), !each.matches && badge("no longer named", "idle")),
      count(each.lag),
      duration(each.lag_seconds),
      count(each.rows),
      count(each.dead_letters),
    ],
    (each) => each.topic,
  );
  const summary = `${plural(all.length, "topic")} into ${template ? "a table each" : "one table"}`;
  return card("Topics", summary, all.length ? list : empty("No topic matches yet."));
}
