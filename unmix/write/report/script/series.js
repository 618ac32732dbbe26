// Makes the page of a series interactive: a map of one date at a time, and the charts of all the dates.
//
// The map's layers read `course`, which holds every pixel of the page. series/pages/series_page.py packs the values.

import { drawChart } from "./chart.js";
import { course, courseValue, showCourse } from "./course.js";
import { layerIndexOf, layers, payload, unpackLayer } from "./data.js";
import { byId, element, formatShare, scrollToShow } from "./dom.js";
import { describeFractions } from "./pixel.js";
import { Viewer } from "./viewer.js";
import { fractionViews } from "./views.js";

// In screen pixels. A dot's area is in proportion to the date's clear share, down to one that can still be seen.
const DOT_RADII = { least: 1, most: 4.5 };

const { timeline } = payload;
const slider = byId("dates");
const mappedTimes = course.labels.map(Date.parse);
/** The position among the course's dates of the one that the map shows. */
let shownDate = slider.valueAsNumber;

const fractionLayers = course.materials.map(([name, colour], material) => {
  const at = (index) => courseValue(index, shownDate, material);
  return { kind: "fraction", name, ramp: ["#ffffff", colour], ends: [0, 1], at };
});
layers.push(...fractionLayers, rmseLayer());
const viewer = new Viewer({ views: fractionViews(dominantAt), describe: describeOnDate, onChoose: showCourseOnDate });

slider.addEventListener("input", () => showDate(slider.valueAsNumber));
for (const button of document.querySelectorAll("[data-step]")) {
  button.addEventListener("click", () => showDate(shownDate + Number(button.dataset.step)));
}
for (const button of document.querySelectorAll("[data-day]")) {
  button.addEventListener("click", () => goToTime(Date.parse(button.dataset.day)));
}
showDate(shownDate);

/** Make the layer of the shown date's RMSE. The page holds its square root, which keeps small values apart. */
function rmseLayer() {
  const roots = unpackLayer(payload.rmse);
  return { ...roots, at: (index) => roots.at(index * course.labels.length + shownDate) ** 2 };
}

/** Return the position of the largest material at an index on the shown date, or -1 if the pixel is not clear. */
function dominantAt(index) {
  const fractions = fractionLayers.map((layer) => layer.at(index));
  return fractions.indexOf(Math.max(...fractions));
}

/** Return the panel's content: a pixel's fractions on the shown date. */
function describeOnDate(pixel) {
  const day = course.labels[shownDate];
  if (dominantAt(layerIndexOf(pixel)) < 0) return [element("p", {}, `This pixel has no result on ${day}.`)];
  return [element("div", { className: "note" }, `On ${day}:`), ...describeFractions(pixel)];
}

/** Show a pixel's course, with the shown date highlighted. */
function showCourseOnDate(pixel) {
  showCourse(pixel, [mappedTimes[shownDate], mappedTimes[shownDate]]);
}

/** Show the date at a position among the mapped ones, or the first or the last if the position is beyond them. */
function showDate(position) {
  slider.value = position;
  shownDate = slider.valueAsNumber;
  const day = course.labels[shownDate];
  byId("date-name").textContent = day;
  byId("date-note").textContent = payload.dateNotes[shownDate];
  slider.setAttribute("aria-valuetext", day);
  for (const button of document.querySelectorAll("#scenes [data-day]")) {
    button.closest("tr").classList.toggle("chosen", button.dataset.day === day);
  }
  viewer.refresh();
  if (viewer.map.chosen) showCourseOnDate(viewer.map.chosen);
  drawTimeline();
}

/** Show the mapped date that is nearest to a time, and bring the map into view. */
function goToTime(time) {
  const distances = mappedTimes.map((mappedTime) => Math.abs(mappedTime - time));
  showDate(distances.indexOf(Math.min(...distances)));
  scrollToShow(viewer.map.canvas, byId("date"));
}

/** Chart each date's mean fractions with each season's figure, and below that each date's clear share and grade. */
function drawTimeline() {
  const { days, shares, grades, gradeColours, materials, seasons } = timeline;
  const shared = {
    x: days.map(Date.parse),
    isTime: true,
    fromZero: true,
    period: [mappedTimes[shownDate], mappedTimes[shownDate]],
    onPick: goToTime,
  };
  const titles = days.map((day, date) => `${day}: ${formatShare(shares[date])} clear, ${grades[date]}`);
  const radius = shares.map((share) => Math.max(DOT_RADII.most * Math.sqrt(share), DOT_RADII.least));
  const hollow = grades.map((grade) => grade === "unusable");
  const lines = materials.flatMap(({ colour, means, bySeason }) => [
    { y: means, colour, width: 0, dots: true, radius, hollow, titles, opacity: 0.6 },
    { x: seasons.map(Date.parse), y: bySeason, colour, width: 2 },
  ]);
  drawChart(byId("history"), { ...shared, lines, yLabel: "Mean fraction (%)", height: 280 });

  const bars = {
    y: shares.map((share) => 100 * share),
    width: 0,
    bars: grades.map((grade) => gradeColours[grade]),
    titles,
  };
  drawChart(byId("clear"), { ...shared, lines: [bars], yLabel: "Clear (%)", height: 120 });
}
