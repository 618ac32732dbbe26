// Draws line charts as SVG. A chart is drawn again whenever its width changes, so that its text stays readable.

import { formatNumber, roundDownToStep } from "./dom.js";

// In screen pixels.
const CHART_MARGINS = { left: 54, right: 16, top: 20, bottom: 38, bottomWithoutAxis: 6 };
const TICK_SPACING = { x: 60, y: 20 };
const MARK_WIDTH = 24;

const chartsByContainer = new Map();
const chartResizer = new ResizeObserver((entries) => {
  for (const { target } of entries) renderChart(target);
});

/**
 * Draw a chart in a container, in place of any earlier one.
 *
 * A chart has `x`, `lines` and `yLabel`. It may have `xLabel`, `height`, `fromZero`, and `markedX` to highlight one
 * whole number. A line has `y`, and may have `colour`, `width`, `dashed` and `dots`. A null in x or y breaks a line.
 */
export function drawChart(container, chart) {
  chartsByContainer.set(container, chart);
  chartResizer.observe(container);
  renderChart(container);
}

/** Draw a container's chart at the container's present width. A hidden container is left as it is. */
function renderChart(container) {
  const { x, lines, xLabel = "", yLabel, height = 240, fromZero = false, markedX } = chartsByContainer.get(container);
  const width = container.clientWidth;
  if (!width) return;

  const { left, top } = CHART_MARGINS;
  const right = width - CHART_MARGINS.right;
  const bottom = height - (xLabel ? CHART_MARGINS.bottom : CHART_MARGINS.bottomWithoutAxis);
  const yValues = lines.flatMap((line) => line.y);
  if (fromZero) yValues.push(0);
  const xAxis = makeAxis(x, left, right, TICK_SPACING.x, markedX ? 1 : 0);
  const yAxis = makeAxis(yValues, bottom, top, TICK_SPACING.y);

  const label = `${yLabel} by ${xLabel}`;
  const svg = svgElement("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
  if (markedX) {
    const box = { x: xAxis.positionOf(markedX) - MARK_WIDTH / 2, y: top, width: MARK_WIDTH, height: bottom - top };
    svg.append(svgElement("rect", { ...box, fill: "#56b4e9", opacity: 0.3 }));
  }
  svg.append(...yTickShapes(yAxis, left, right));
  if (xLabel) svg.append(...xTickShapes(xAxis, bottom));
  svg.append(svgElement("text", { x: 0, y: 11 }, yLabel));
  svg.append(svgElement("text", { x: (width + left) / 2, y: height - 4, "text-anchor": "middle" }, xLabel));
  for (const line of lines) {
    svg.append(...lineShapes(x, line, xAxis, yAxis));
  }
  container.replaceChildren(svg);
}

/** Make an axis that spreads some values between two positions. Its round `ticks` are about `spacing` or more apart. */
function makeAxis(values, start, end, spacing, leastStep = 0) {
  const knownValues = values.filter(Number.isFinite);
  const low = knownValues.reduce((least, value) => Math.min(least, value), knownValues[0] ?? 0);
  const leastRange = low === 0 ? 1e-9 : Math.abs(low) * 1e-6; // for values that are all the same
  const high = knownValues.reduce((most, value) => Math.max(most, value), low + leastRange);

  // Rounding down makes a step up to 2.5 times smaller, so it begins nearly that much too large.
  const roughStep = (2.4 * (high - low) * spacing) / Math.abs(end - start);
  const step = Math.max(roundDownToStep(roughStep), leastStep);
  const ticks = [];
  for (let multiple = Math.ceil(low / step); multiple * step <= high + step / 1e6; multiple++) {
    ticks.push(multiple * step);
  }
  const positionOf = (value) => start + ((value - low) / (high - low)) * (end - start);
  return { ticks, positionOf };
}

/** Return a grid line and a number for each tick of the y axis. */
function yTickShapes(yAxis, left, right) {
  return yAxis.ticks.flatMap((value) => {
    const y = yAxis.positionOf(value);
    const gridLine = svgElement("path", { d: `M${left} ${y}H${right}`, stroke: "var(--rule)" });
    const number = svgElement("text", { x: left - 6, y: y + 4, "text-anchor": "end" }, formatNumber(value, 5));
    return [gridLine, number];
  });
}

/** Return a number for each tick of the x axis. */
function xTickShapes(xAxis, bottom) {
  return xAxis.ticks.map((value) => {
    const place = { x: xAxis.positionOf(value), y: bottom + 16, "text-anchor": "middle" };
    return svgElement("text", place, formatNumber(value, 5));
  });
}

/** Return the path of one line, and any dots on it. */
function lineShapes(x, { y, colour = "var(--ink)", width = 1.3, dashed, dots }, xAxis, yAxis) {
  const circles = [];
  let commands = "";
  let isAfterGap = true;
  for (const [index, value] of y.entries()) {
    if (value === null || x[index] === null) {
      isAfterGap = true;
      continue;
    }
    const screenX = xAxis.positionOf(x[index]);
    const screenY = yAxis.positionOf(value);
    commands += `${isAfterGap ? "M" : "L"}${screenX} ${screenY}`;
    isAfterGap = false;
    if (dots) circles.push(svgElement("circle", { cx: screenX, cy: screenY, r: 3, fill: colour }));
  }

  const path = svgElement("path", {
    d: commands,
    class: "line",
    fill: "none",
    stroke: colour,
    "stroke-width": width,
    "stroke-linejoin": "round",
    "stroke-dasharray": dashed ? "5 4" : "none",
  });
  return [path, ...circles];
}

/** Make an SVG element with some attributes and any text. */
function svgElement(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}
