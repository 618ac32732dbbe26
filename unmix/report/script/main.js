// Makes the page interactive. Without scripts, the tables and a picture still show.

import { drawChart } from "./chart.js";
import { content, grid, nearest, sketch, spectrumAt } from "./data.js";
import { byId, element, rounded } from "./dom.js";
import { MapView } from "./map.js";
import { startPicks } from "./picks.js";
import { isImage, nameOf, showSpectrum, showValues } from "./pixel.js";

document.documentElement.classList.add("has-script");
const map = isImage ? new MapView({ point: showValues, choose }) : null;

function select(pixel, found, title = nameOf(pixel)) {
  showValues(pixel);
  showSpectrum(title, found);
  if (!map) return;
  Object.assign(map, { chosen: pixel, cursor: nearest(pixel, grid.step) }).draw();
  byId("pick-add").disabled = !found;
}

function choose(position) {
  const pixel = nearest(position, sketch.step);
  select(pixel, spectrumAt(pixel));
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
} else {
  for (const button of byId("samples").querySelectorAll("button")) {
    const pixel = { row: 0, col: Number(button.dataset.index) };
    button.addEventListener("click", () => select(pixel, spectrumAt(pixel), `${nameOf(pixel)}, ${button.textContent}`));
  }
}
