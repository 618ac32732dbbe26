// Lists the spectra of a table, each with its fractions and its RMSE, and searches among their names.

import { grid, layerIndexOf, layers, payload, pixelAtIndex } from "./data.js";
import { byId, element, formatNumber, scrollToShow } from "./dom.js";
import { describeFractions, showReadout } from "./pixel.js";

const MOST_ROWS = 2000; // a browser is slow to lay out more
const LEAST_DRAWN_FRACTION = 0.0005;

/** The list of spectra and its panel. */
export class SampleList {
  /** `onChoose` is called with each spectrum that the reader chooses. */
  constructor(onChoose) {
    this.onChoose = onChoose;
    // The names of the notable spectra follow those of the grid, and are not listed.
    this.names = payload.names.slice(0, grid.cols).map((name) => name.toLowerCase());
    /** The row of each listed spectrum, by its index in the layers. */
    this.rows = new Map();
    byId("search").addEventListener("input", () => this.listMatches());
    this.listMatches();
  }

  /** List the spectra whose names, in lower case, hold every word of the search. */
  listMatches() {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    const matches = [];
    for (const [index, name] of this.names.entries()) {
      if (words.every((word) => name.includes(word))) matches.push(index);
    }
    this.rows = new Map(matches.slice(0, MOST_ROWS).map((index) => [index, this.makeRow(index)]));
    byId("rows").replaceChildren(...this.rows.values());

    let summary = `${matches.length} of ${this.names.length} spectra`;
    if (matches.length > MOST_ROWS) summary += `; the first ${MOST_ROWS} are listed, and a search finds the others`;
    byId("matches").textContent = summary;
  }

  /** Make the row of a spectrum, whose name chooses it. */
  makeRow(index) {
    return sampleRow(index, (pixel) => {
      this.choose(pixel);
      scrollToShow(byId("readout"), byId("fit"));
    });
  }

  /** Show a spectrum's values, and mark its row. A spectrum that the list lacks gets a row at the top. */
  choose(pixel) {
    const index = layerIndexOf(pixel);
    if (index >= 0 && !this.rows.has(index)) {
      this.rows.set(index, this.makeRow(index));
      byId("rows").prepend(this.rows.get(index));
    }
    for (const [rowIndex, row] of this.rows) row.classList.toggle("chosen", rowIndex === index);
    showReadout(pixel, describeFractions(pixel));
    this.onChoose(pixel);
  }

  /** Choose a spectrum that a button leads to, and bring its row into view. */
  goTo(pixel, ...furtherElements) {
    this.choose(pixel);
    const row = this.rows.get(layerIndexOf(pixel)) ?? byId("readout");
    scrollToShow(row, byId("readout"), ...furtherElements);
  }
}

/** Make one spectrum's row: its name, a bar of its fractions, its largest fraction, and its RMSE. */
function sampleRow(index, onChoose) {
  const name = payload.names[index];
  const button = element("button", { title: name, onclick: () => onChoose(pixelAtIndex(index)) }, name);
  const fractions = layers.filter((layer) => layer.kind === "fraction" && layer.at(index) >= LEAST_DRAWN_FRACTION);
  const rmse = layers.find((layer) => layer.kind === "other" && layer.name === "RMSE").at(index);
  return element(
    "tr",
    {},
    element("td", {}, button),
    element("td", {}, stackedBar(fractions, index)),
    element("td", {}, describeLargest(fractions, index)),
    element("td", { className: "number" }, Number.isNaN(rmse) ? "no result" : formatNumber(rmse, 2)),
  );
}

/** Make a bar with a coloured part for each layer of fractions. */
function stackedBar(fractions, index) {
  const bar = element("div", { className: "bar" });
  for (const layer of fractions) {
    const part = element("span");
    part.style.width = `${100 * layer.at(index)}%`;
    part.style.background = layer.ramp[1];
    bar.append(part);
  }
  return bar;
}

/** Name the largest of some layers of fractions, with its percentage. */
function describeLargest(fractions, index) {
  if (!fractions.length) return "";
  const largest = fractions.reduce((best, layer) => (layer.at(index) > best.at(index) ? layer : best));
  return `${largest.name} ${Math.round(100 * largest.at(index))}%`;
}
