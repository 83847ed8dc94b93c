// The charts of rate and latency. The plot stretches with its card, and the labels are ordinary text.

/** @import { Point, Summary } from "./types.js" */
import { byId, el, fill, svg } from "./dom.js";
import { brief, latency, moment, span } from "./format.js";

const SERIES = /** @type {const} */ (["reads", "changes"]);
const WIDTH = 1000;
const HEIGHT = 100;
const MIN_WINDOW_MILLIS = 60_000;
/** A line is broken where the NameNode took no measurement for this long. */
const MAX_GAP_MILLIS = 3_000;

/** @typedef {{place: (value: number) => number, labels: string[]}} Scale From 0 at the bottom to 1. */

/** @type {Point[]} */
let points = [];
/** Where the pointer is, from 0 at the left to 1. @type {number?} */
let pointer = null;

export function startCharts() {
  for (const chart of ["rate", "latency"].map((id) => byId(id, HTMLElement))) {
    chart.addEventListener("pointermove", (event) => {
      const box = chart.querySelector(".plot")?.getBoundingClientRect();
      pointer = box ? Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1) : null;
      showCharts(points);
    });
    chart.addEventListener("pointerleave", () => {
      pointer = null;
      showCharts(points);
    });
  }
}

/** @param {Point[]} latest */
export function showCharts(latest) {
  points = latest;
  const end = points.at(-1)?.at_millis ?? 0;
  const length = Math.max(end - (points[0]?.at_millis ?? 0), MIN_WINDOW_MILLIS);
  const x = (/** @type {Point} */ point) => WIDTH * (1 - (end - point.at_millis) / length);
  const pointed = pointer === null ? undefined : points.find((point) => x(point) >= WIDTH * (pointer ?? 0));
  const shown = pointed ?? points.at(-1);
  const summaries = points.flatMap((point) => [point.reads, point.changes]);

  /** @param {(typeof SERIES)[number]} series @param {keyof Summary} field @param {Scale} scale */
  const runs = (series, field, scale) => {
    /** @type {[number, number][][]} */
    const found = [];
    let last = Number.NEGATIVE_INFINITY;
    for (const point of points) {
      const value = point[series][field];
      if (value === null) continue;
      if (point.at_millis - last > MAX_GAP_MILLIS) found.push([]);
      found.at(-1)?.push([x(point), HEIGHT * (1 - scale.place(value))]);
      last = point.at_millis;
    }
    return found;
  };

  /** @param {string} id @param {Scale} scale @param {Node[]} shapes @param {(summary: Summary) => string} describe */
  const draw = (id, scale, shapes, describe) => {
    const steps = scale.labels.length - 1;
    const grid = scale.labels.map((_, step) => `M0 ${(HEIGHT * step) / steps}H${WIDTH}`).join("");
    const cursor = pointed ? `M${x(pointed)} 0V${HEIGHT}` : "";
    const attributes = { class: "plot", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" };
    const key = (/** @type {(typeof SERIES)[number]} */ series) =>
      el(`span.key.${series}`, `${series} `, el("b", shown ? describe(shown[series]) : "–"));
    fill(
      id,
      el("div.legend", ...SERIES.map(key)),
      el("div.scale", ...scale.labels.map((label) => el("span", label))),
      svg("svg", attributes, path("grid", grid), ...shapes, path("cursor", cursor)),
      el(
        "div.times",
        el("span", `${span(length)} ago`),
        el("span", pointed ? moment(pointed.at_millis) : "now"),
      ),
    );
  };

  const rates = linear(Math.max(...summaries.map((summary) => summary.per_second), 1));
  const areas = SERIES.flatMap((series) => {
    const found = runs(series, "per_second", rates);
    const closed = found.map((run) => `${line(run)}V${HEIGHT}H${run[0]?.[0]}Z`);
    return [path(`area ${series}`, closed.join("")), path(`line ${series}`, found.map(line).join(""))];
  });
  draw("rate", rates, areas, (summary) => brief(summary.per_second));

  const times = logarithmic(summaries.flatMap(({ p50, p99 }) => (p50 && p99 ? [p50, p99] : [])));
  const lines = SERIES.flatMap((series) => [
    path(`line faint ${series}`, runs(series, "p99", times).map(line).join("")),
    path(`line ${series}`, runs(series, "p50", times).map(line).join("")),
  ]);
  draw("latency", times, lines, ({ p50, p99 }) => (p50 && p99 ? `${latency(p50)} · ${latency(p99)}` : "–"));
}

/** @param {string} classes @param {string} outline */
function path(classes, outline) {
  return svg("path", { class: classes, d: outline });
}

/** The last step has no length, so that a lone point shows as a dot. @param {[number, number][]} run */
function line(run) {
  return `M${run.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}h0`;
}

/** @param {number} most @returns {Scale} */
function linear(most) {
  const decade = 10 ** Math.floor(Math.log10(most));
  const top = decade * ([1, 2, 3, 4, 6, 8].find((step) => step * decade >= most) ?? 10);
  return { place: (value) => value / top, labels: [top, top / 2, 0].map(brief) };
}

/** Reads take microseconds, and changes wait for disks. @param {number[]} values @returns {Scale} */
function logarithmic(values) {
  const low = Math.max(Math.floor(Math.log10(Math.min(...values, 1e-4))), -7);
  const half = Math.ceil((Math.log10(Math.max(...values, 1e-3)) - low) / 2);
  return {
    place: (value) => Math.max(Math.log10(value) - low, 0) / (2 * half),
    labels: [2, 1, 0].map((step) => latency(10 ** (low + step * half))),
  };
}
