// Makes the page interactive. Without scripts, the page still shows its tables and a picture of the map.

import { drawChart } from "./chart.js";
import {
  grid,
  isImage,
  isSamePixel,
  largestPixelIn,
  nearestPixel,
  payload,
  rectangleOf,
  sketch,
  spectrumAndFit,
  whyLeftOut,
} from "./data.js";
import { byId, element, formatNumber } from "./dom.js";
import { MapGestures } from "./gestures.js";
import { MapView } from "./map.js";
import { startPicks } from "./picks.js";
import { nameOf, showSpectrum, showValues } from "./pixel.js";
import { startSampleList } from "./samples.js";

document.documentElement.classList.add("has-script");
const mapView = isImage ? new MapView() : null;

offerExamples();
drawSummaryCharts(payload.charts);
if (isImage) {
  new MapGestures(mapView, { onPoint: showValues, onChoose: choosePixel }).listen();
  markFindings();
  startPicks(mapView);
  byId("largest").addEventListener("click", goToLargest);
} else {
  startSampleList(choosePixel);
}

/** Show a pixel that the reader has chosen. A large image lacks some spectra, and then shows a neighbour's. */
function choosePixel(pixel) {
  let chartedPixel = pixel;
  if (isImage && !whyLeftOut(pixel)) chartedPixel = nearestPixel(pixel, sketch.step);

  let title = nameOf(chartedPixel);
  if (!isSamePixel(chartedPixel, pixel)) title += `, the nearest to ${nameOf(pixel)} whose spectrum this page holds`;
  showChosenPixel(pixel, title, spectrumAndFit(chartedPixel));
}

/** Show a pixel's values and curves. On a map, also mark the pixel and offer to pick it. */
function showChosenPixel(pixel, title, curves) {
  showValues(pixel);
  showSpectrum(title, curves);
  if (!isImage) return;
  mapView.chosen = pixel;
  mapView.cursor = pixel;
  mapView.draw();
  byId("pick-add").disabled = Boolean(whyLeftOut(pixel));
}

/** Zoom to the pixel with the largest value in the shown layer, and choose it. */
function goToLargest() {
  const pixel = largestPixelIn(mapView.painter.layer);
  mapView.showRectangle(rectangleOf(pixel), 12 * grid.step);
  choosePixel(pixel);
}

/** Add buttons for the best, a typical and the worst fit. The page holds their spectra even if it is thinned. */
function offerExamples() {
  for (const example of sketch.examples) {
    const pixel = { row: example.row + grid.top, col: example.col + grid.left };
    const title = `${nameOf(pixel)}, with an RMSE of ${formatNumber(example.rmse)}`;
    const onclick = () => showChosenPixel(pixel, title, example);
    byId("examples").append(element("button", { onclick }, `${example.label} fit`));
    if (example.label === "Typical") showSpectrum(`${title}, which is typical`, example);
  }
}

/** Outline the place of each of the verdict's findings on the map, and give the finding a button that goes there. */
function markFindings() {
  const listItems = byId("verdict").querySelectorAll("li");
  for (const [index, finding] of payload.verdict.entries()) {
    const region = finding.where;
    if (!region) continue;
    mapView.marks.push({ ...region, label: `${index + 1}` });
    if (region.worst) {
      const [row, col] = region.worst;
      mapView.marks.push({ ...rectangleOf({ row, col }), label: "worst" });
    }

    const onclick = () => {
      mapView.canvas.scrollIntoView({ block: "center" });
      mapView.showRectangle(region);
    };
    listItems[index].append(element("button", { onclick }, "Show on the map"));
  }
}

/** Chart the materials' spectra, the histogram of errors, and any evidence for the number of materials. */
function drawSummaryCharts({ axis, spectra, errors, count }) {
  drawChart(byId("spectra"), { ...spectra, xLabel: axis, yLabel: "Value", height: 280 });
  drawChart(byId("errors"), {
    x: errors.x,
    lines: [{ y: errors.y }],
    xLabel: "RMSE",
    yLabel: isImage ? "% of pixels" : "% of spectra",
    height: 170,
    fromZero: true,
  });
  if (count?.curve.length) drawCountCharts(count);
}

/** Chart the error, and the change between starts, against the number of endmembers. */
function drawCountCharts({ curve, endmembers, noise }) {
  const sharedOptions = {
    x: curve.map((trial) => trial.endmembers),
    xLabel: "Endmembers",
    markedX: endmembers,
    fromZero: true,
    height: 200,
  };
  const errorLines = [
    { y: curve.map(() => noise), colour: "#999999" },
    { y: curve.map((trial) => trial.rmse), dots: true },
    { y: curve.map((trial) => trial.scaled_rmse), dashed: true },
  ];
  const variationLine = { y: curve.map((trial) => trial.variation), dots: true };
  drawChart(byId("count-errors"), { ...sharedOptions, lines: errorLines, yLabel: "RMSE" });
  drawChart(byId("count-changes"), { ...sharedOptions, lines: [variationLine], yLabel: "Degrees" });
}
