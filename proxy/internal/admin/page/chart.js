import { duration, el, note } from "./dom.js";

const [width, height] = [300, 50];
const shortest = 30 * 1000; // the least time that a chart spans
const gap = 15 * 1000; // a line is broken where no poll succeeded for longer

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function runs(points) {
  const out = [];
  points.forEach((point, i) => {
    if (i === 0 || point.time - points[i - 1].time > gap) out.push([]);
    out.at(-1).push(point);
  });
  return out;
}

// chart draws fields of points over time, from zero to their peak. lines maps a field to its tone.
export function chart({ label, value, points, lines, format }) {
  const now = points.at(-1).time;
  const span = Math.max(now - points[0].time, shortest);
  const peak = Math.max(0, ...points.flatMap((p) => Object.keys(lines).map((field) => p[field] ?? 0)));
  const x = (p) => (width * (1 - (now - p.time) / span)).toFixed(1);

  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" });
  for (const [field, tone] of Object.entries(lines)) {
    for (const run of runs(points.filter((p) => p[field] !== undefined))) {
      const line = run.map((p) => `${x(p)},${(height * (1 - p[field] / (peak || 1))).toFixed(1)}`).join(" ");
      svg.append(
        shape("polygon", { class: tone, points: `${x(run[0])},${height} ${line} ${x(run.at(-1))},${height}` }),
        shape("polyline", { class: tone, points: line }));
    }
  }
  return el("figure", "",
    el("figcaption", "", note(label), value),
    svg,
    el("div", "axis", el("span", "", `last ${duration(span / 1000)}`), el("span", "", `peak ${format(peak)}`)));
}
