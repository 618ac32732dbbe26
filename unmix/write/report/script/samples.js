// Lists the spectra of a table, each with its fractions and its RMSE, and searches among their names.

import { grid, layers, payload, pixelAtIndex } from "./data.js";
import { byId, element, formatNumber } from "./dom.js";

const MOST_ROWS = 2000; // a browser is slow to lay out more
const LEAST_DRAWN_FRACTION = 0.0005;

/** List the spectra, and again whenever the search changes. `onChoose` is called with a spectrum that is clicked. */
export function startSampleList(onChoose) {
  // The names of the notable spectra follow those of the grid, and are not listed.
  const names = payload.names.slice(0, grid.cols).map((name) => name.toLowerCase());
  byId("search").addEventListener("input", () => listMatches(names, onChoose));
  listMatches(names, onChoose);
}

/** List the spectra whose names, in lower case, hold every word of the search. */
function listMatches(names, onChoose) {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const matches = [];
  for (const [index, name] of names.entries()) {
    if (words.every((word) => name.includes(word))) matches.push(index);
  }
  byId("rows").replaceChildren(...matches.slice(0, MOST_ROWS).map((index) => sampleRow(index, onChoose)));

  let summary = `${matches.length} of ${names.length} spectra`;
  if (matches.length > MOST_ROWS) summary += `; the first ${MOST_ROWS} are listed, and a search finds the others`;
  byId("matches").textContent = summary;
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
