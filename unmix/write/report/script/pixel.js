// Shows one pixel, or one spectrum of a table: its values in the panel, and the charts of its fit and residual.

import { drawChart } from "./chart.js";
import { grid, isImage, layerIndexOf, layers, mapCoordinates, payload, sketch, whyLeftOut } from "./data.js";
import { byId, element, formatNumber, swatch } from "./dom.js";

const MOST_FRACTIONS = 12;

/** Name a pixel by its row and column, or a spectrum of a table by its name. */
export function nameOf(pixel) {
  if (isImage) return `row ${pixel.row}, column ${pixel.col}`;
  return payload.names[layerIndexOf(pixel)] ?? `spectrum ${pixel.col + 1}`;
}

/** Fill the panel with a pixel's name, its place and its values. */
export function showValues(pixel) {
  const name = element("strong", {}, nameOf(pixel));
  const place = element("div", { className: "note" }, describePlace(pixel));
  byId("readout").replaceChildren(name, place, valuesOrExplanation(pixel));
}

/** Give a pixel's map coordinates, if they are known, or a spectrum's position in its table. */
function describePlace(pixel) {
  if (!isImage) return `Spectrum ${pixel.col + 1} of the table`;
  const coordinates = mapCoordinates(pixel);
  if (!coordinates) return "";
  const digits = grid.places ? 7 : 10; // positions from a lookup table are stored less exactly
  const [x, y] = coordinates.map((value) => formatNumber(value, digits));
  return `x ${x}, y ${y}`;
}

/** Return a table of a pixel's values, or a paragraph that says why it has none. */
function valuesOrExplanation(pixel) {
  const subject = isImage ? "This pixel" : "This spectrum";
  const index = layerIndexOf(pixel);
  if (index < 0) return element("p", {}, `${subject} is not among those whose fractions the page holds.`);

  const rows = fractionRows(index);
  if (rows.length) {
    for (const layer of layersWithValue("other", index)) {
      rows.push(valueRow([layer.name], formatNumber(layer.at(index))));
    }
    return element("table", {}, ...rows);
  }
  const reason = whyLeftOut(pixel);
  if (reason) return element("p", {}, `${subject} was left out: ${reason}.`);
  return element("p", {}, `${subject} is unmodelled: no model fits it.`);
}

/** Return a row for each fraction at an index, with any error bar. Of many fractions, only the largest are listed. */
function fractionRows(index) {
  const deviationLayers = layersWithValue("deviation", index);
  const fractions = layersWithValue("fraction", index).map((layer, position) => ({
    layer,
    value: layer.at(index),
    deviation: deviationLayers[position]?.at(index),
  }));
  if (fractions.length > MOST_FRACTIONS) fractions.sort((first, second) => second.value - first.value);

  return fractions.slice(0, MOST_FRACTIONS).map(({ layer, value, deviation }) => {
    const errorBar = deviation === undefined ? "" : `± ${formatPercent(deviation)}`;
    return valueRow([swatch(layer.ramp[1]), layer.name], formatPercent(value), errorBar);
  });
}

/** Return the layers of one kind that have a value at an index. */
function layersWithValue(kind, index) {
  return layers.filter((layer) => layer.kind === kind && !Number.isNaN(layer.at(index)));
}

/** Make a row of the panel's table. `labelParts` are the elements and texts of its first cell. */
function valueRow(labelParts, value, errorBar = "") {
  const labelCell = element("td", {}, ...labelParts);
  const valueCell = element("td", { className: "number" }, value);
  const errorBarCell = element("td", { className: "number" }, errorBar);
  return element("tr", {}, labelCell, valueCell, errorBarCell);
}

/** Format a fraction as a percentage. */
function formatPercent(fraction) {
  return `${(100 * fraction).toFixed(1)}%`;
}

/** Chart a `spectrum` with its `fit`, and the residual below. `curves` is null if the page lacks the spectrum. */
export function showSpectrum(title, curves) {
  const spectrum = curves?.spectrum;
  const fit = curves?.fit;
  const residual = fit?.map((value, band) => (value === null ? null : spectrum[band] - value));
  byId("fit-title").textContent = describeCurves(title, curves);
  byId("fit").hidden = !curves;
  byId("residual").hidden = !fit;

  const xLabel = payload.charts.axis;
  drawChart(byId("fit"), {
    x: sketch.x,
    lines: [{ y: inWavelengthOrder(spectrum) }, { y: inWavelengthOrder(fit), colour: "var(--fit)" }],
    xLabel: fit ? "" : xLabel, // only the lower chart needs one
    yLabel: "Value",
    height: 200,
  });
  drawChart(byId("residual"), {
    x: sketch.x,
    lines: [{ y: inWavelengthOrder(residual) }],
    xLabel,
    yLabel: "Residual",
    height: 160,
    fromZero: true,
  });
}

/** Return the caption above the charts. */
function describeCurves(title, curves) {
  if (!curves) return `This page has no spectrum of ${title}.`;
  if (!curves.fit) return `This is ${title}. No model fits this spectrum.`;
  return `This is ${title}. The orange line is the model's fit.`;
}

/** Return a value for each of `sketch.x`, with null at the gaps. Without `values`, all are null. */
function inWavelengthOrder(values) {
  return sketch.order.map((band) => (band === null || !values ? null : values[band]));
}
