// Makes the page interactive. Without scripts, the tables and a picture still show.

import { drawChart } from "./chart.js";
import { content, grid, isSame, largestIn, nearest, reasonAt, sketch, spectrumAt } from "./data.js";
import { byId, element, rounded } from "./dom.js";
import { MapView } from "./map.js";
import { startPicks } from "./picks.js";
import { isImage, nameOf, showSpectrum, showValues } from "./pixel.js";
import { listSamples } from "./samples.js";

document.documentElement.classList.add("has-script");
const map = isImage ? new MapView({ point: showValues, choose }) : null;

function select(pixel, found, title) {
  showValues(pixel);
  showSpectrum(title, found);
  if (!map) return;
  Object.assign(map, { chosen: pixel, cursor: pixel }).draw();
  byId("pick-add").disabled = Boolean(reasonAt(pixel));
}

/** A large image has fewer spectra than pixels, and a neighbour's must then stand in. */
function choose(pixel) {
  const drawn = isImage && !reasonAt(pixel) ? nearest(pixel, sketch.step) : pixel;
  const beside = isSame(drawn, pixel) ? "" : `, the nearest to ${nameOf(pixel)} whose spectrum this page holds`;
  select(pixel, spectrumAt(drawn), nameOf(drawn) + beside);
}

function goToLargest() {
  const pixel = largestIn(map.layer);
  map.show({ rows: [pixel.row, pixel.row], columns: [pixel.col, pixel.col] }, 12 * grid.step);
  choose(pixel);
}

/** The best, a typical and the worst pixel are held whole, even where the page is thinned. */
function offerExamples() {
  for (const example of sketch.examples) {
    const pixel = { row: example.row + grid.top, col: example.col + grid.left };
    const title = `${nameOf(pixel)}, with an RMSE of ${rounded(example.rmse)}`;
    const onclick = () => select(pixel, example, title);
    byId("examples").append(element("button", { onclick }, `${example.label} fit`));
    if (example.label === "Typical") showSpectrum(`${title}, which is typical`, example);
  }
}

function markVerdict() {
  content.verdict.forEach(({ where }, index) => {
    if (!where) return;
    map.marks.push({ ...where, label: `${index + 1}` });
    const [row, col] = where.worst ?? [];
    if (where.worst) map.marks.push({ rows: [row, row], columns: [col, col], label: "worst" });
    const onclick = () => {
      map.canvas.scrollIntoView({ block: "center" });
      map.show(where);
    };
    byId("verdict")
      .querySelectorAll("li")
      [index].append(element("button", { onclick }, "Show on the map"));
  });
}

function drawCharts({ axis, spectra, errors, count }) {
  drawChart(byId("spectra"), { ...spectra, xLabel: axis, yLabel: "Value", height: 280 });
  const shares = { xLabel: "RMSE", yLabel: isImage ? "% of pixels" : "% of spectra", height: 170, fromZero: true };
  drawChart(byId("errors"), { x: errors.x, lines: [{ y: errors.y }], ...shares });
  if (!count?.curve.length) return;
  const column = (name) => count.curve.map((step) => step[name]);
  const shared = {
    x: column("endmembers"),
    xLabel: "Endmembers",
    marked: count.endmembers,
    fromZero: true,
    height: 200,
  };
  const noise = { y: column("rmse").map(() => count.noise), colour: "#999999" };
  const lines = [noise, { y: column("rmse"), dots: true }, { y: column("scaled_rmse"), dashed: true }];
  drawChart(byId("count-errors"), { ...shared, lines, yLabel: "RMSE" });
  drawChart(byId("count-changes"), { ...shared, lines: [{ y: column("variation"), dots: true }], yLabel: "Degrees" });
}

offerExamples();
drawCharts(content.charts);
if (map) {
  markVerdict();
  startPicks(map);
  byId("largest").addEventListener("click", goToLargest);
} else listSamples(choose);
