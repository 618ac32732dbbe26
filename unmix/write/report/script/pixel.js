// One pixel: its values, and the charts of its spectrum.

import { drawChart } from "./chart.js";
import { content, coordinates, grid, indexOf, layers, reasonAt, sketch } from "./data.js";
import { byId, element, rounded, swatch } from "./dom.js";

const MOST_FRACTIONS = 12;

export const isImage = "dominant" in content;
export const nameOf = (pixel) =>
  isImage ? `row ${pixel.row}, column ${pixel.col}` : (content.names[indexOf(pixel)] ?? `spectrum ${pixel.col + 1}`);
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function tableRow(name, value, more = "") {
  const cells = [value, more].map((text) => element("td", { className: "number" }, text));
  return element("tr", {}, element("td", {}, ...name), ...cells);
}

function valueRows(index) {
  const [fractions, deviations, others] = ["fraction", "deviation", "other"].map((kind) =>
    layers.filter((layer) => layer.kind === kind && !Number.isNaN(layer.at(index))),
  );
  const shown = fractions.map((layer, position) => ({ layer, deviation: deviations[position]?.at(index) }));
  if (shown.length > MOST_FRACTIONS) shown.sort((first, second) => second.layer.at(index) - first.layer.at(index));
  return [
    ...shown.slice(0, MOST_FRACTIONS).map(({ layer, deviation }) => {
      const bar = deviation === undefined ? "" : `± ${percent(deviation)}`;
      return tableRow([swatch(layer.ramp[1]), layer.name], percent(layer.at(index)), bar);
    }),
    ...(shown.length ? others : []).map((layer) => tableRow([layer.name], rounded(layer.at(index)))),
  ];
}

export function showValues(pixel) {
  const place = coordinates(pixel)?.map((value) => rounded(value, grid.places ? 7 : 10));
  const rows = indexOf(pixel) < 0 ? null : valueRows(indexOf(pixel));
  const cause = reasonAt(pixel) ? `It was left out: ${reasonAt(pixel)}.` : "No model fits it.";
  const absent = rows ? cause : "This page does not hold its fractions.";
  const where = isImage ? place && `x ${place[0]}, y ${place[1]}` : `Spectrum ${pixel.col + 1} of the table`;
  byId("readout").replaceChildren(
    element("strong", {}, nameOf(pixel)),
    element("div", { className: "aside" }, where ?? ""),
    rows?.length ? element("table", {}, ...rows) : element("p", {}, absent),
  );
}

/** `found` has a `spectrum` and a `fit`, or is null for a pixel that was left out. */
export function showSpectrum(title, found) {
  const inOrder = (values) => sketch.order.map((band) => (band === null || !values ? null : values[band]));
  const { spectrum, fit } = found ?? {};
  const residual = fit?.map((value, band) => (value === null ? null : spectrum[band] - value));
  const key = fit ? "Its fit is orange." : "No model fits it.";
  byId("fit-title").textContent = found ? `This is ${title}. ${key}` : `This page has no spectrum of ${title}.`;
  const lines = [{ y: inOrder(spectrum) }, { y: inOrder(fit), colour: "var(--fit)" }];
  const xLabel = content.charts.axis;
  byId("fit").hidden = !found;
  byId("residual").hidden = !fit;
  drawChart(byId("fit"), { x: sketch.x, lines, yLabel: "Value", xLabel: fit ? "" : xLabel, height: 200 });
  const below = { yLabel: "Residual", xLabel, height: 160, fromZero: true };
  drawChart(byId("residual"), { x: sketch.x, lines: [{ y: inOrder(residual) }], ...below });
}
