// The spectra of a table, each with its fractions and its fit, and a search among their names.

import { content, grid, layers, pixelOf } from "./data.js";
import { byId, element, rounded } from "./dom.js";

const MOST_ROWS = 2000; // a browser is slow to lay out more

function sampleRow(index, choose) {
  const fractions = layers.filter((layer) => layer.kind === "fraction" && layer.at(index) >= 0.0005);
  const parts = fractions.map((layer) => {
    const part = element("span");
    Object.assign(part.style, { width: `${100 * layer.at(index)}%`, background: layer.ramp[1] });
    return part;
  });
  const largest = fractions.reduce((most, layer) => (layer.at(index) > most.at(index) ? layer : most), fractions[0]);
  const rmse = layers.find((layer) => layer.kind === "other" && layer.name === "RMSE").at(index);
  const name = content.names[index];
  const cells = [
    element("button", { title: name, onclick: () => choose(pixelOf(index)) }, name),
    element("div", { className: "bar" }, ...parts),
    largest ? `${largest.name} ${Math.round(100 * largest.at(index))}%` : "",
  ];
  const fit = element("td", { className: "number" }, Number.isNaN(rmse) ? "no result" : rounded(rmse, 2));
  return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)), fit);
}

export function listSamples(choose) {
  const names = content.names.slice(0, grid.cols).map((name) => name.toLowerCase());
  const list = () => {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    const found = names.flatMap((name, index) => (words.every((word) => name.includes(word)) ? [index] : []));
    byId("rows").replaceChildren(...found.slice(0, MOST_ROWS).map((index) => sampleRow(index, choose)));
    const rest = found.length > MOST_ROWS ? `; the first ${MOST_ROWS} are listed, and a search finds any` : "";
    byId("matches").textContent = `${found.length} of ${names.length} spectra${rest}`;
  };
  byId("search").addEventListener("input", list);
  list();
}
