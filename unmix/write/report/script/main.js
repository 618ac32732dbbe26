// Makes the page of a run interactive. Without scripts, the page still shows its tables and a picture of the map.

import { drawChart } from "./chart.js";
import { grid, isImage, payload, rectangleOf, whyLeftOut } from "./data.js";
import { byId, element, formatNumber } from "./dom.js";
import { startPicks } from "./picks.js";
import { nameOf } from "./pixel.js";
import { SampleList } from "./samples.js";
import { showSpectrum, showSpectrumOf } from "./spectrum.js";
import { Viewer } from "./viewer.js";
import { fractionViews } from "./views.js";

/** What the reader chooses pixels in: the map, or the list of a table's spectra. */
const chooser = isImage ? new Viewer({ views: fractionViews(), onChoose: offerPixel }) : new SampleList(showSpectrumOf);

offerExamples();
drawSummaryCharts(payload.charts);
if (isImage) {
  markFindings(chooser.map);
  startPicks(chooser.map);
}

/** Chart the spectrum of a pixel that the reader has chosen, and offer to pick the pixel. */
function offerPixel(pixel) {
  showSpectrumOf(pixel);
  byId("pick-add").disabled = Boolean(whyLeftOut(pixel));
}

/** Add buttons for the best, a typical and the worst fit. The page holds their spectra even if it is thinned. */
function offerExamples() {
  for (const example of payload.sketch.examples) {
    const pixel = { row: example.row + grid.top, col: example.col + grid.left };
    const title = `${nameOf(pixel)}, with an RMSE of ${formatNumber(example.rmse)}`;
    const onclick = () => {
      chooser.goTo(pixel, byId("fit"));
      showSpectrum(title, example);
    };
    byId("examples").append(element("button", { onclick }, `${example.label} fit`));
    if (example.label === "Typical") showSpectrum(`${title}, which is typical`, example);
  }
}

/** Outline the place of each of the verdict's findings on the map, and give the finding a button that goes there. */
function markFindings(mapView) {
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
