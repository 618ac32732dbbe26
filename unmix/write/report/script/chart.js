// Line charts. They are drawn at the size that they are shown in, so that their text stays readable.

import { rounded, roundStep } from "./dom.js";

const MARGINS = { left: 54, right: 16, top: 20, bottom: 38 };
const charts = new Map();
const resizing = new ResizeObserver((entries) => {
  for (const { target } of entries) render(target);
});

/** `lines` have `y`, and may have `colour`, `width`, `dashed` and `dots`. A null breaks a line. */
export function drawChart(container, chart) {
  charts.set(container, chart);
  resizing.observe(container);
  render(container);
}

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

/** From values to positions between `start` and `end`, with round values for the ticks. */
function axis(values, start, end, spacing, leastStep = 0) {
  const known = values.filter(Number.isFinite);
  const low = known.reduce((least, value) => Math.min(least, value), known[0] ?? 0);
  const high = known.reduce((most, value) => Math.max(most, value), low + (Math.abs(low) * 1e-6 || 1e-9));
  const step = Math.max(roundStep((2.4 * (high - low) * spacing) / Math.abs(end - start)), leastStep);
  const ticks = [];
  for (let count = Math.ceil(low / step); count * step <= high + step / 1e6; count++) ticks.push(count * step);
  return { ticks, at: (value) => start + ((value - low) / (high - low)) * (end - start) };
}

function render(container) {
  const { x, lines, xLabel = "", yLabel, height = 240, fromZero = false, marked } = charts.get(container);
  const width = container.clientWidth;
  if (!width) return;
  const bottom = height - (xLabel ? MARGINS.bottom : 6);
  const across = axis(x, MARGINS.left, width - MARGINS.right, 60, marked ? 1 : 0);
  const down = axis([...(fromZero ? [0] : []), ...lines.flatMap((line) => line.y)], bottom, MARGINS.top, 20);
  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${yLabel} by ${xLabel}` });
  if (marked) {
    const box = { x: across.at(marked) - 12, y: MARGINS.top, width: 24, height: bottom - MARGINS.top };
    svg.append(shape("rect", { ...box, fill: "#56b4e9", opacity: 0.3 }));
  }
  for (const value of down.ticks) {
    const y = down.at(value);
    svg.append(shape("path", { d: `M${MARGINS.left} ${y}H${width - MARGINS.right}`, stroke: "var(--rule)" }));
    svg.append(shape("text", { x: MARGINS.left - 6, y: y + 4, "text-anchor": "end" }, rounded(value, 5)));
  }
  for (const value of xLabel ? across.ticks : []) {
    svg.append(shape("text", { x: across.at(value), y: bottom + 16, "text-anchor": "middle" }, rounded(value, 5)));
  }
  svg.append(shape("text", { x: 0, y: 11 }, yLabel));
  svg.append(shape("text", { x: (width + MARGINS.left) / 2, y: height - 4, "text-anchor": "middle" }, xLabel));
  for (const { y, colour = "var(--ink)", width: thickness = 1.3, dashed, dots } of lines) {
    const points = y.map((value, i) => (value === null || x[i] === null ? null : [across.at(x[i]), down.at(value)]));
    const d = points.map((point, i) => (point ? `${points[i - 1] ? "L" : "M"}${point.join(" ")}` : "")).join("");
    const pen = { stroke: colour, "stroke-width": thickness, "stroke-dasharray": dashed ? "5 4" : "none" };
    svg.append(shape("path", { d, fill: "none", "stroke-linejoin": "round", class: "line", ...pen }));
    for (const [cx, cy] of dots ? points : []) svg.append(shape("circle", { cx, cy, r: 3, fill: colour }));
  }
  container.replaceChildren(svg);
}
