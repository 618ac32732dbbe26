// Shows a pixel's course through time: its fractions on each date, as a chart and as a table.
//
// `payload.course` is packed by series/pages/courses.py. It holds all the pixels of the page, or only those that it lists.

import { drawChart } from "./chart.js";
import { isSamePixel, layerIndexOf, payload, pixelAtIndex, unpackArray, unpackLayer, whyLeftOut } from "./data.js";
import { byId, element, formatPercent, swatch } from "./dom.js";
import { nameOf } from "./pixel.js";

const MOST_COURSE_LINES = 6;

export const { course } = payload;
const courseLevels = course && unpackLayer(course.fractions);
const courseIndices = course?.pixels && unpackArray(course.pixels, Uint32Array);

/** Return a material's fraction on a date, or NaN. `position` counts among the pixels that have a course. */
export function courseValue(position, date, material) {
  return courseLevels.at((position * course.labels.length + date) * course.materials.length + material);
}

/** Chart and list a pixel's course, or the nearest that the page holds. `period` is two times to highlight. */
export function showCourse(pixel, period, periodNote = "") {
  if (!course) return;
  const { position, heldPixel } = nearestCourse(pixel) ?? {};
  // A neighbour's course says nothing of a pixel that was left out.
  byId("course").hidden = !heldPixel || (Boolean(whyLeftOut(pixel)) && !isSamePixel(heldPixel, pixel));
  if (byId("course").hidden) return;

  const lines = courseLines(position);
  const clearDates = [...course.labels.keys()].filter((date) => lines[0].y[date] !== null);

  let name = nameOf(heldPixel);
  if (!isSamePixel(heldPixel, pixel)) name += `, the nearest to ${nameOf(pixel)} whose course this page holds,`;
  const clear = `is clear on ${clearDates.length} of the ${course.labels.length} dates with results`;
  byId("course-title").textContent = `The pixel at ${name} ${clear}. ${periodNote}`;
  byId("course-content").hidden = !clearDates.length;

  const chartedLines = mostAbundant(lines);
  drawChart(byId("course-chart"), {
    x: course.labels.map(Date.parse),
    isTime: true,
    lines: chartedLines.map((line) => ({ ...line, width: 0.6, dots: true, radius: 2.2, joinsGaps: true })),
    yLabel: "Fraction (%)",
    fromZero: true,
    period,
    height: 220,
  });
  const legend = lines.filter((line) => chartedLines.includes(line));
  byId("course-legend").replaceChildren(...legend.map(({ name, colour }) => element("span", {}, swatch(colour), name)));
  byId("course-table").replaceChildren(...courseRows(lines, clearDates));
}

/** Return the pixel with a course that is nearest to a pixel, and its position among those, or null. */
function nearestCourse(pixel) {
  if (!courseIndices) return { position: layerIndexOf(pixel), heldPixel: pixel };
  let nearest = null;
  for (const [position, index] of courseIndices.entries()) {
    const heldPixel = pixelAtIndex(index);
    const distance = Math.hypot(heldPixel.row - pixel.row, heldPixel.col - pixel.col);
    if (!nearest || distance < nearest.distance) nearest = { position, heldPixel, distance };
  }
  return nearest;
}

/** Return a line for each material of a course, in percent, with null on the dates that are not clear. */
function courseLines(position) {
  return course.materials.map(([name, colour], material) => {
    const fractions = course.labels.map((_, date) => courseValue(position, date, material));
    return { name, colour, y: fractions.map((fraction) => (Number.isNaN(fraction) ? null : 100 * fraction)) };
  });
}

/** Return as many of some lines as a chart can show, with the most abundant material last, and so on top. */
function mostAbundant(lines) {
  const totalOf = (line) => line.y.reduce((sum, value) => sum + value, 0);
  return [...lines].sort((first, second) => totalOf(first) - totalOf(second)).slice(-MOST_COURSE_LINES);
}

/** Return the headings of a course's table, and a row for each of some dates. */
function courseRows(lines, dates) {
  const headings = lines.map(({ name }) => element("th", { className: "number" }, name));
  const rows = dates.map((date) => {
    const cells = lines.map(({ y }) => element("td", { className: "number" }, formatPercent(y[date] / 100)));
    return element("tr", {}, element("td", { className: "word" }, course.labels[date]), ...cells);
  });
  return [element("tr", {}, element("th", {}, "Date"), ...headings), ...rows];
}
