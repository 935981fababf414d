// Line charts, in SVG that stretches to its box.

import { h, s } from "./dom.js";
import { clock, count, short } from "./format.js";
import { empty } from "./widgets.js";

const HOVER_STRIPS_MAX = 90;

/** A round number at or above the highest value, whose half is round too. @param {Point[]} points */
function ceiling(points) {
  const highest = Math.max(2, ...points.map((point) => point.value));
  const power = 10 ** Math.floor(Math.log10(highest));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= highest) ?? 10);
}

/** @param {Point[]} points @param {number} top */
function trace(points, top) {
  const [from, to] = [points[0].time, points[points.length - 1].time];
  const x = (/** @type {Point} */ point) => (100 * (point.time - from)) / Math.max(to - from, 1);
  const line = points
    .map((point) => `${x(point).toFixed(2)},${(100 - (100 * point.value) / top).toFixed(2)}`)
    .join(" ");
  return { from, to, x, shapes: [s("polygon", { points: `0,100 ${line} 100,100` }), s("polyline", { points: line })] };
}

const BOX = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };

/** @param {Point[]} points */
export function sparkline(points) {
  return s("svg.trace.spark", { ...BOX, "aria-hidden": "true" }, trace(points, ceiling(points)).shapes);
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
