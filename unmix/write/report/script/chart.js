// Draws line charts as SVG. A chart is drawn again whenever its width changes, so that its text stays readable.

import { calendarTicks } from "./calendar.js";
import { clamp, formatNumber, roundDownToStep } from "./dom.js";

// In screen pixels.
const CHART_MARGINS = { left: 54, right: 16, top: 20, bottom: 38, bottomWithoutName: 22, bottomWithoutAxis: 6 };
const TICK_SPACING = { x: 60, y: 20, time: 46 };
const PRINTED_WIDTH = 680;
const MARK_WIDTH = 24;
const LEAST_PERIOD_WIDTH = 6;
const TIME_INSET = 14; // leaves space for the last dot and the last label
const BAR_WIDTHS = { least: 1.5, most: 8, together: 360 };

const MARK_STYLE = { fill: "#56b4e9", opacity: 0.35 };

const chartsByContainer = new Map();
const chartResizer = new ResizeObserver((entries) => {
  for (const { target } of entries) renderChart(target);
});
// A printer would shrink the chart of a wide screen, and its text with it.
addEventListener("beforeprint", () => renderAllCharts(PRINTED_WIDTH));
addEventListener("afterprint", () => renderAllCharts(Infinity));

/**
 * Draw a chart in a container, in place of any earlier one.
 *
 * A chart has `x`, `lines` and `yLabel`. It may have `xLabel`, `height`, `fromZero`, and `markedX` to highlight one
 * whole number. With `isTime`, x holds times; `period` then highlights the span between two, and `onPick` is called
 * with one that is clicked.
 *
 * A line has `y`, and may have its own `x`, `colour`, `width`, `dashed`, `dots`, and `bars` with a colour for each
 * point. A null in x or y breaks a line, unless it `joinsGaps`. `pointShape` has the options of dots and bars.
 */
export function drawChart(container, chart) {
  chartsByContainer.set(container, chart);
  chartResizer.observe(container);
  renderChart(container);
}

/** Draw every chart again, no wider than so many screen pixels. */
function renderAllCharts(mostWidth) {
  for (const container of chartsByContainer.keys()) renderChart(container, mostWidth);
}

/** Draw a container's chart at the container's present width. A hidden container is left as it is. */
function renderChart(container, mostWidth = Infinity) {
  const chart = chartsByContainer.get(container);
  const { x, lines, xLabel = "", yLabel, height = 240, isTime } = chart;
  const width = Math.min(container.clientWidth, mostWidth);
  if (!width) return;

  const { left, top } = CHART_MARGINS;
  const right = width - CHART_MARGINS.right;
  const bottom = height - bottomMargin(chart);
  const yValues = lines.flatMap((line) => line.y);
  if (chart.fromZero) yValues.push(0);
  const xAxis = isTime ? timeAxis(x, left, right) : makeAxis(x, left, right, TICK_SPACING.x, chart.markedX ? 1 : 0);
  const yAxis = makeAxis(yValues, bottom, top, TICK_SPACING.y);

  const label = `${yLabel} by ${isTime ? "date" : xLabel}`;
  const svg = svgElement("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
  const mark = markedSpan(chart, xAxis);
  if (mark) svg.append(svgElement("rect", { ...mark, y: top, height: bottom - top, ...MARK_STYLE, class: "mark" }));
  svg.append(...yTickShapes(yAxis, left, right));
  if (xLabel || isTime) svg.append(...xTickShapes(xAxis, bottom));
  svg.append(svgElement("text", { x: 0, y: 11 }, yLabel));
  svg.append(svgElement("text", { x: (width + left) / 2, y: height - 4, "text-anchor": "middle" }, xLabel));
  for (const line of lines) {
    svg.append(...lineShapes(line.x ?? x, line, xAxis, yAxis));
  }
  if (chart.onPick) {
    svg.addEventListener("click", (event) => {
      chart.onPick(xAxis.valueAt(event.clientX - svg.getBoundingClientRect().left));
    });
  }
  container.replaceChildren(svg);
}

/** Return the space below a chart, for any numbers and name of its x axis. */
function bottomMargin({ xLabel, isTime }) {
  if (xLabel) return CHART_MARGINS.bottom;
  return isTime ? CHART_MARGINS.bottomWithoutName : CHART_MARGINS.bottomWithoutAxis;
}

/** Return the `x` and the `width` of the part that a chart highlights, or null. */
function markedSpan({ markedX, period }, xAxis) {
  if (markedX) return { x: xAxis.positionOf(markedX) - MARK_WIDTH / 2, width: MARK_WIDTH };
  if (!period) return null;
  const [start, end] = period.map(xAxis.positionOf);
  const width = Math.max(end - start, LEAST_PERIOD_WIDTH);
  return { x: (start + end - width) / 2, width };
}

/** Make an axis that spreads some times between two positions, with ticks on the calendar. */
function timeAxis(times, start, end) {
  const axis = makeAxis(times, start + TIME_INSET, end - TIME_INSET, TICK_SPACING.x);
  const ticks = calendarTicks(axis.valueAt(start), axis.valueAt(end - TIME_INSET), (end - start) / TICK_SPACING.time);
  return { ...axis, ticks };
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
    ticks.push({ value: multiple * step, label: formatNumber(multiple * step, 5) });
  }
  const positionOf = (value) => start + ((value - low) / (high - low)) * (end - start);
  const valueAt = (position) => low + ((position - start) / (end - start)) * (high - low);
  return { ticks, positionOf, valueAt };
}

/** Return a grid line and a number for each tick of the y axis. */
function yTickShapes(yAxis, left, right) {
  return yAxis.ticks.flatMap(({ value, label }) => {
    const y = yAxis.positionOf(value);
    const gridLine = svgElement("path", { d: `M${left} ${y}H${right}`, stroke: "var(--rule)" });
    const number = svgElement("text", { x: left - 6, y: y + 4, "text-anchor": "end" }, label);
    return [gridLine, number];
  });
}

/** Return a number for each tick of the x axis. */
function xTickShapes(xAxis, bottom) {
  return xAxis.ticks.map(({ value, label }) => {
    const place = { x: xAxis.positionOf(value), y: bottom + 16, "text-anchor": "middle" };
    return svgElement("text", place, label);
  });
}

/** Return the path of one line, and any dots or bars on it. */
function lineShapes(x, line, xAxis, yAxis) {
  const { y, colour = "var(--ink)", width = 1.3, dashed } = line;
  const points = [];
  let commands = "";
  let isAfterGap = true;
  for (const [index, value] of y.entries()) {
    if (value === null || x[index] === null) {
      if (!line.joinsGaps) isAfterGap = true;
      continue;
    }
    const screenX = xAxis.positionOf(x[index]);
    const screenY = yAxis.positionOf(value);
    commands += `${isAfterGap ? "M" : "L"}${screenX} ${screenY}`;
    isAfterGap = false;
    if (line.dots || line.bars)
      points.push(pointShape({ colour, ...line }, index, screenX, screenY, yAxis.positionOf(0)));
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
  return [path, ...points];
}

/**
 * Return the dot of a line's point, or its bar down to `baseline`.
 *
 * The line may have an `opacity`, a `radius` for all points or for each, and for each point `hollow` and `titles`.
 */
function pointShape({ y, colour, bars, radius = 3, hollow, titles, opacity = 1 }, index, screenX, screenY, baseline) {
  let shape;
  if (bars) {
    const width = clamp(BAR_WIDTHS.together / y.length, BAR_WIDTHS.least, BAR_WIDTHS.most);
    const top = Math.min(screenY, baseline - 2); // so that a bar of nothing can be seen
    shape = svgElement("rect", { x: screenX - width / 2, y: top, width, height: baseline - top, fill: bars[index] });
  } else {
    const paint = hollow?.[index] ? { fill: "none", stroke: colour } : { fill: colour };
    shape = svgElement("circle", { cx: screenX, cy: screenY, r: radius[index] ?? radius, opacity, ...paint });
  }
  if (titles) shape.append(svgElement("title", {}, titles[index]));
  return shape;
}

/** Make an SVG element with some attributes and any text. */
function svgElement(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}
