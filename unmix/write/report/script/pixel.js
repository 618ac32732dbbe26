// Fills the panel with the name, the place and the values of one pixel, or of one spectrum of a table.

import { grid, isImage, layerIndexOf, layers, mapCoordinates, payload, whyLeftOut } from "./data.js";
import { byId, element, formatNumber, formatPercent, swatch } from "./dom.js";

const MOST_FRACTIONS = 12;

/** Name a pixel by its row and column, or a spectrum of a table by its name. */
export function nameOf(pixel) {
  if (isImage) return `row ${pixel.row}, column ${pixel.col}`;
  return payload.names[layerIndexOf(pixel)] ?? `spectrum ${pixel.col + 1}`;
}

/** Fill the panel with a pixel's name, its place and some elements that give its values. */
export function showReadout(pixel, content) {
  const name = element("strong", {}, nameOf(pixel));
  const place = element("div", { className: "note" }, describePlace(pixel));
  byId("readout").replaceChildren(name, place, ...content);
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

/** Return the panel's content for a result with fractions: a table of a pixel's values, or why it has none. */
export function describeFractions(pixel) {
  const subject = isImage ? "This pixel" : "This spectrum";
  const index = layerIndexOf(pixel);
  if (index < 0) return [element("p", {}, `${subject} is not among those whose fractions the page holds.`)];

  const rows = fractionRows(index);
  if (rows.length) {
    for (const layer of [...layersWithValue("other", index), ...layersWithValue("dates", index)]) {
      rows.push(valueRow([layer.name], formatNumber(layer.at(index))));
    }
    return [element("table", {}, ...rows)];
  }
  const reason = whyLeftOut(pixel);
  if (reason) return [element("p", {}, `${subject} was left out: ${reason}.`)];
  return [element("p", {}, `${subject} is unmodelled: no model fits it.`)];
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
