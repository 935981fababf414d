// Line charts, in SVG that stretches to its box.

import { h, s } from "./dom.js";
import { clock, count, short } from "./format.js";
import { usualStep } from "./trends.js";
import { empty, toneOf } from "./widgets.js";

const HOVER_STRIPS_MAX = 90;

/** A round number at or above the highest value, whose half is round too. @param {Point[]} points */
function ceiling(points) {
  const highest = Math.max(2, ...points.map((point) => point.value ?? 0));
  const power = 10 ** Math.floor(Math.log10(highest));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= highest) ?? 10);
}

/** The stretches in which the value is known. @param {Point[]} points */
function knownRuns(points) {
  /** @type {Point[][]} */
  const runs = [[]];
  for (const point of points) {
    if (point.value === null) runs.push([]);
    else runs[runs.length - 1].push(point);
  }
  return runs.filter((run) => run.length > 1);
}

/** @param {Point[]} points @param {number} top */
function trace(points, top) {
  const [from, to] = [points[0].time, points[points.length - 1].time];
  const x = (/** @type {Point} */ point) => (100 * (point.time - from)) / Math.max(to - from, 1);
  const y = (/** @type {Point} */ point) => 100 - (100 * (point.value ?? 0)) / top;
  const shapes = knownRuns(points).map((run) => {
    const line = run.map((point) => `${x(point).toFixed(2)},${y(point).toFixed(2)}`).join(" ");
    const area = `${x(run[0])},100 ${line} ${x(run[run.length - 1])},100`;
    return [s("polygon", { points: area }), s("polyline", { points: line })];
  });
  return { from, to, x, shapes };
}

const BOX = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };

/** @param {Point[]} points */
export function sparkline(points) {
  const shapes = points.length > 1 && trace(points, ceiling(points)).shapes;
  return s("svg.trace.spark", { ...BOX, "aria-hidden": "true" }, shapes);
}

/** @param {number} from @param {number} to */
export function timeAxis(from, to) {
  const labels = [from, (from + to) / 2, to].map((time) => h("span", {}, clock(time)));
  return h("div.axis.times", {}, labels);
}

/** @param {Point[]} points @param {string} unit @param {string} colour */
export function chart(points, unit, colour) {
  if (points.length < 2) return h("div.chart.waiting", {}, empty("Collecting samples…"));
  const top = ceiling(points);
  const { from, to, x, shapes } = trace(points, top);
  const grid = [0, 50, 100].map((y) => s("line", { x1: 0, x2: 100, y1: y, y2: y }));
  const hovered = points.filter((_, at) => at % Math.ceil(points.length / HOVER_STRIPS_MAX) === 0);
  const strips = hovered.map((point, at) => {
    const width = (hovered[at + 1] ? x(hovered[at + 1]) : 100) - x(point);
    const title = s("title", {}, `${clock(point.time)}  ${count(point.value)} ${unit}`);
    return s("rect", { x: x(point), width, height: 100 }, title);
  });
  const values = [top, top / 2, 0].map((value) => h("span", {}, short(value)));
  return h(
    `div.chart.${colour}`,
    {},
    h("div.axis.values", {}, values),
    s("svg.trace", { ...BOX, role: "img", "aria-label": `${unit} over time` }, grid, shapes, strips),
    timeAxis(from, to),
  );
}

/** The times for which each state lasted. A pause in the samples ends a run too. @param {{ time: number, state: string }[]} samples */
function stateRuns(samples) {
  const step = usualStep(samples);
  /** @type {{ state: string, start: number, end: number }[]} */
  const runs = [];
  for (const { time, state } of samples) {
    const last = runs.at(-1);
    const isUnbroken = last !== undefined && time - last.end < step;
    if (isUnbroken) last.end = last.state === state ? time + step : time;
    if (!isUnbroken || last.state !== state) runs.push({ state, start: time, end: time + step });
  }
  return runs;
}

/** A strip in the colour of each sample's state. @param {{ time: number, state: string }[]} samples */
export function stateStrip(samples) {
  if (samples.length < 2) return empty("Collecting samples…");
  const runs = stateRuns(samples);
  const [from, to] = [runs[0].start, runs[runs.length - 1].end];
  const percent = (/** @type {number} */ millis) => `${(100 * millis) / (to - from)}%`;
  const parts = runs.map(({ state, start, end }) => {
    const box = { x: percent(start - from), width: percent(end - start), height: "100%" };
    return s(`rect.${toneOf(state)}`, box, s("title", {}, `${state} from ${clock(start)} to ${clock(end)}`));
  });
  return h("div.body", {}, s("svg.bar", { role: "img", "aria-label": "state over time" }, parts), timeAxis(from, to));
}
