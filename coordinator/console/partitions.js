// A bar for each partition, of what became of its offsets.

import { h, s } from "./dom.js";
import { count, plural, sum } from "./format.js";
import { card, empty, legend, table } from "./widgets.js";

const KINDS = ["published", "assigned", "unread", "owed", "gap"];
/** Beside a billion published offsets, a span to scale would be invisible. */
const SHARE_MIN = 0.015;
const PARTITIONS_SHOWN_MAX = 64;

/** @param {SupervisorStatus} supervisor @param {PartitionStatus} status @returns {(Span & { kind: string })[]} */
function spansOf({ gaps, backfills, epoch }, { partition, start, cursor, assigned, last_stable }) {
  const holes = [
    ...gaps.filter((gap) => gap.epoch === epoch && gap.partition === partition).map((gap) => ({ ...gap, kind: "gap" })),
    ...backfills.flatMap(({ owed }) => (owed[partition] ? [{ ...owed[partition], kind: "owed" }] : [])),
  ].sort((a, b) => a.start - b.start);
  const edges = [start, ...holes.map((hole) => hole.end)];
  const taken = Math.max(cursor, assigned);
  return [
    ...holes.flatMap((hole, at) => [{ kind: "published", start: edges[at], end: hole.start }, hole]),
    { kind: "published", start: edges[holes.length], end: cursor },
    { kind: "assigned", start: cursor, end: taken },
    { kind: "unread", start: taken, end: last_stable ?? taken },
  ].filter((span) => span.end > span.start);
}

/** @param {(Span & { kind: string })[]} spans */
function bar(spans) {
  const total = sum(spans.map(({ start, end }) => end - start));
  const shares = spans.map(({ start, end }) => Math.max((end - start) / total, SHARE_MIN));
  const percent = (/** @type {number} */ share) => `${(100 * share) / sum(shares)}%`;
  const parts = spans.map(({ kind, start, end }, at) => {
    const title = s("title", {}, `${kind} ${start}..${end} (${plural(end - start, "offset")})`);
    return s(
      `rect.${kind}`,
      { x: percent(sum(shares.slice(0, at))), width: percent(shares[at]), height: "100%" },
      title,
    );
  });
  return s("svg.bar", {}, parts);
}

/** @param {SupervisorStatus} supervisor @param {{ all: boolean, showAll: () => void }} shown */
export function partitions(supervisor, { all, showAll }) {
  const every = supervisor.partitions;
  if (!every.length) return card("Partitions", null, empty("Kafka has not been seen yet."));
  const cut = !all && every.length > PARTITIONS_SHOWN_MAX;
  const shown = cut ? every.toSorted((a, b) => (b.lag ?? 0) - (a.lag ?? 0)).slice(0, PARTITIONS_SHOWN_MAX) : every;
  const rows = table(["#", "Offsets", "#Cursor", "#Last stable", "#Lag"], shown, (each) => [
    each.partition,
    bar(spansOf(supervisor, each)),
    count(each.cursor),
    count(each.last_stable),
    count(each.lag),
  ]);
  const more = cut && empty("These lag most. ", h("button.small", { onclick: showAll }, `Show all ${every.length}`));
  return card("Partitions", legend(KINDS), h("div.bars", {}, rows), more);
}

/** @param {SupervisorStatus} supervisor */
export function gaps({ gaps }) {
  const rows = table(["#Epoch", "#Partition", "Offsets", "Cause", "Reason"], gaps, (gap) => [
    gap.epoch,
    gap.partition,
    h("span.mono", {}, `${gap.start}..${gap.end}`),
    gap.cause,
    h("span.prose", {}, gap.reason),
  ]);
  return gaps.length > 0 && card("Gaps", null, rows);
}
