// The results, as payload.py packed them. A pixel is { row, col }, counted in the whole cube.

import { byId, clamp } from "./dom.js";

export const content = JSON.parse(byId("content").textContent);
export const { grid, sketch } = content;
const NO_VALUE = 65535;

export function unpacked(text, Type) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let index = 0; index < letters.length; index++) bytes[index] = letters.charCodeAt(index);
  return new Type(bytes.buffer);
}

function dequantised(packed) {
  const levels = unpacked(packed.levels, Uint16Array);
  return { ...packed, at: (index) => (levels[index] === NO_VALUE ? NaN : packed.least + packed.size * levels[index]) };
}

export const layers = content.layers.map(dequantised);
const status = unpacked(content.status, Uint8Array);
const places = grid.places?.map(dequantised);

/** The pixel nearest to a position, among those on one row and column in `step`. */
export function nearest({ row, col }, step) {
  const snap = (value, start, size) =>
    start + step * clamp(Math.round((value - start) / step), 0, Math.ceil(size / step) - 1);
  return { row: snap(row, grid.top, grid.height), col: snap(col, grid.left, grid.width) };
}

export const isSame = (one, other) => one.row === other?.row && one.col === other?.col;

/** Where a pixel is in arrays of so many columns, or -1 if they skip it. */
function onGrid({ row, col }, step, cols) {
  const [down, across] = [(row - grid.top) / step, (col - grid.left) / step];
  return Number.isInteger(down) && Number.isInteger(across) ? down * cols + across : -1;
}

/** Where a pixel is in the layers, or -1. The notable ones follow those of the grid. */
export function indexOf(pixel) {
  const [index, extra] = [onGrid(pixel, grid.step, grid.cols), content.notable.findIndex((own) => isSame(own, pixel))];
  return index < 0 && extra >= 0 ? status.length + extra : index;
}

export function pixelOf(index) {
  if (index >= status.length) return content.notable[index - status.length];
  return {
    row: grid.top + grid.step * Math.floor(index / grid.cols),
    col: grid.left + grid.step * (index % grid.cols),
  };
}

export function largestIn(layer) {
  let [largest, place] = [-Infinity, 0];
  for (let index = 0; index < status.length + content.notable.length; index++) {
    if (layer.at(index) > largest) [largest, place] = [layer.at(index), index];
  }
  return pixelOf(place);
}

/** Why a pixel was left out, if it was. */
export const reasonAt = (pixel) => content.reasons[status[indexOf(pixel)]];

/** The x and y of a pixel's centre, if the page knows them. */
export function coordinates(pixel) {
  const index = onGrid(pixel, grid.step, grid.cols);
  if (places) return index < 0 ? null : places.map((axis) => axis.at(index));
  if (!grid.transform) return null;
  const [a, b, c, d, e, f] = grid.transform;
  const [across, down] = [pixel.col - grid.left + 0.5, pixel.row - grid.top + 0.5];
  return [a * across + b * down + c, d * across + e * down + f];
}

const factors = unpacked(sketch.factors, Float32Array);
const parts = [
  [unpacked(sketch.fit, Int16Array), unpacked(sketch.fitAxes, Float32Array)],
  [unpacked(sketch.residual, Int8Array), sketch.residualAxes && unpacked(sketch.residualAxes, Float32Array)],
];

function decoded([codes, axes], index, factor) {
  const count = axes ? axes.length / sketch.bands : sketch.bands;
  const own = Array.from(codes.subarray(index * count, (index + 1) * count), (code) => code * factor);
  if (!axes) return own;
  const inBand = (_, band) => own.reduce((sum, amount, axis) => sum + amount * axes[axis * sketch.bands + band], 0);
  return Array.from({ length: sketch.bands }, inBand);
}

/** A pixel's spectrum and fit, or null if it was left out or is not held. Where no model fits, there is no fit. */
export function spectrumAt(pixel) {
  const index = onGrid(pixel, sketch.step, sketch.cols);
  if (index < 0 || Number.isNaN(factors[2 * index])) return null;
  const [fit, residual] = parts.map((part, which) => decoded(part, index, factors[2 * index + which]));
  return { spectrum: fit.map((value, band) => value + residual[band]), fit: factors[2 * index] ? fit : null };
}
