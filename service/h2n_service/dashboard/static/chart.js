import { empty, html, svg } from "./dom.js";
import * as format from "./format.js";

const HEIGHT = 230;
const MARGIN = { top: 10, right: 6, bottom: 22, left: 44 };

/** About five round numbers that enclose zero and every value. */
function ticks(values) {
  const low = Math.min(0, ...values);
  const high = Math.max(0, ...values) || (low === 0 ? 1 : 0);
  const rough = (high - low) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 2.5, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** The stretches of a series that have no gap, as [index, value] pairs. */
function stretches(values) {
  const found = [[]];
  values.forEach((value, index) => (value == null ? found.push([]) : found.at(-1).push([index, value])));
  return found.filter((stretch) => stretch.length > 0);
}

function drawSeries({ kind, values }, filled, x, y) {
  return stretches(values).flatMap((stretch) => {
    const [first, value] = stretch[0];
    if (stretch.length === 1) return [svg("circle", { class: `dot ${kind}`, cx: x(first), cy: y(value), r: 3 })];
    const line = `M${stretch.map(([index, value]) => `${x(index)},${y(value)}`).join("L")}`;
    const area = filled && svg("path", { class: `area ${kind}`, d: `${line}V${y(0)}H${x(first)}Z` });
    return [area, svg("path", { class: `curve ${kind}`, d: line })];
  });
}

function drawAxes(levels, times, span, width, x, y) {
  const rules = levels.flatMap((level) => [
    svg("line", { class: "rule", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(level), y2: y(level) }),
    svg("text", { x: MARGIN.left - 8, y: y(level) + 4, "text-anchor": "end" }, format.compact(level)),
  ]);
  const last = times.length - 1;
  const gaps = Math.max(1, Math.floor(width / 170));
  const marked = new Set(Array.from({ length: gaps + 1 }, (_, gap) => Math.round((gap * last) / gaps)));
  const labels = [...marked].map((index) => {
    const anchor = index === 0 ? "start" : index === last ? "end" : "middle";
    return svg("text", { x: x(index), y: HEIGHT - 4, "text-anchor": anchor }, format.clock(times[index], span));
  });
  return [...rules, ...labels];
}

/** Draws `series` ({name, kind, values}, null for a gap) over evenly spaced `times`. Pointing reads off values. */
export function drawChart(container, { title, times, series, span, show, whenEmpty }) {
  series = series.filter(({ values }) => values.some((value) => value != null));
  if (series.length === 0) return container.replaceChildren(empty(whenEmpty));

  const width = container.clientWidth;
  const levels = ticks(series.flatMap(({ values }) => values.filter((value) => value != null)));
  const stride = (width - MARGIN.left - MARGIN.right) / Math.max(1, times.length - 1);
  const scale = (HEIGHT - MARGIN.top - MARGIN.bottom) / (levels.at(-1) - levels[0]);
  const x = (index) => MARGIN.left + index * stride;
  const y = (value) => MARGIN.top + (levels.at(-1) - value) * scale;

  const cursor = svg("line", { class: "cursor", y1: MARGIN.top, y2: y(levels[0]) });
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": title },
    ...drawAxes(levels, times, span, width, x, y),
    ...series.flatMap((each, position) => drawSeries(each, position === 0, x, y)),
    cursor,
  );
  const legend = html("div", { class: "legend muted" });

  function pointAt(index) {
    const pointing = index in times;
    cursor.setAttribute("visibility", pointing ? "visible" : "hidden");
    if (pointing) cursor.setAttribute("transform", `translate(${x(index)})`);
    const keys = series.map(({ name, kind, values }) =>
      html("span", { class: `key ${kind}` }, name, pointing && ` ${show(values[index])}`),
    );
    legend.replaceChildren(...keys, pointing ? `at ${format.clock(times[index], span)}` : "");
  }

  picture.addEventListener("pointermove", (event) => pointAt(Math.round((event.offsetX - MARGIN.left) / stride)));
  picture.addEventListener("pointerleave", () => pointAt(-1));
  pointAt(-1);
  container.replaceChildren(picture, legend);
}
