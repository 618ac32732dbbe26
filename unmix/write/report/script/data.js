// Unpacks the results that payload.py packed, and looks up a pixel in them.
//
// A pixel is { row, col }, counted in the whole cube. A large image is thinned: the layers hold one row and column in
// `grid.step`, followed by a few notable pixels, and the sketch holds the spectra of one in `sketch.step`.

import { byId, clamp } from "./dom.js";

const NO_VALUE = 65535;

export const payload = JSON.parse(byId("payload").textContent);
export const { grid, sketch } = payload;
export const isImage = "dominant" in payload;
export const layers = payload.layers.map(unpackLayer);

const statusCodes = unpackArray(payload.status, Uint8Array);
const gridPixelCount = statusCodes.length;
const positionLayers = grid.places?.map(unpackLayer); // the x and the y, only for a cube with a lookup table

const sketchFactors = unpackArray(sketch.factors, Float32Array); // for each pixel, that of the fit and of the residual
const fitCodes = unpackArray(sketch.fit, Int16Array);
const fitAxes = unpackArray(sketch.fitAxes, Float32Array);
const residualCodes = unpackArray(sketch.residual, Int8Array);
const residualAxes = sketch.residualAxes ? unpackArray(sketch.residualAxes, Float32Array) : null;

/** Turn base64 into a typed array. */
export function unpackArray(base64, ArrayType) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let index = 0; index < letters.length; index++) {
    bytes[index] = letters.charCodeAt(index);
  }
  return new ArrayType(bytes.buffer);
}

/** Give a packed layer the function `at`, which returns the value at an index, or NaN. */
function unpackLayer(packed) {
  const levels = unpackArray(packed.levels, Uint16Array);
  const at = (index) => (levels[index] === NO_VALUE ? NaN : packed.least + packed.size * levels[index]);
  return { ...packed, at };
}

/** Tell whether two pixels are the same. The second may be missing. */
export function isSamePixel(first, second) {
  return first.row === second?.row && first.col === second?.col;
}

/** Return the rectangle that is just one pixel. A rectangle has its first and last `rows` and `columns`. */
export function rectangleOf({ row, col }) {
  return { rows: [row, row], columns: [col, col] };
}

/** Return the pixel nearest to a position, among those on one row and column in `step`. */
export function nearestPixel({ row, col }, step) {
  return {
    row: nearestKept(row, grid.top, grid.height, step),
    col: nearestKept(col, grid.left, grid.width, step),
  };
}

/** Return the nearest row or column that thinning keeps, of the `length` that begin at `start`. */
function nearestKept(position, start, length, step) {
  const keptCount = Math.ceil(length / step);
  return start + step * clamp(Math.round((position - start) / step), 0, keptCount - 1);
}

/** Return a pixel's index in a thinned array of so many columns, or -1 if thinning skips the pixel. */
function thinnedIndex({ row, col }, step, cols) {
  const thinnedRow = (row - grid.top) / step;
  const thinnedCol = (col - grid.left) / step;
  if (!Number.isInteger(thinnedRow) || !Number.isInteger(thinnedCol)) return -1;
  return thinnedRow * cols + thinnedCol;
}

/** Return a pixel's index in the layers, or -1 if the page does not hold the pixel. */
export function layerIndexOf(pixel) {
  const index = thinnedIndex(pixel, grid.step, grid.cols);
  if (index >= 0) return index;
  const notableIndex = payload.notable.findIndex((notable) => isSamePixel(notable, pixel));
  if (notableIndex < 0) return -1;
  return gridPixelCount + notableIndex;
}

/** Return the pixel at an index of the layers. */
export function pixelAtIndex(index) {
  if (index >= gridPixelCount) return payload.notable[index - gridPixelCount];
  return {
    row: grid.top + grid.step * Math.floor(index / grid.cols),
    col: grid.left + grid.step * (index % grid.cols),
  };
}

/** Return the pixel that has a layer's largest value. */
export function largestPixelIn(layer) {
  let largestValue = -Infinity;
  let largestIndex = 0;
  for (let index = 0; index < gridPixelCount + payload.notable.length; index++) {
    if (layer.at(index) > largestValue) {
      largestValue = layer.at(index);
      largestIndex = index;
    }
  }
  return pixelAtIndex(largestIndex);
}

/** Return why a pixel was left out, or undefined if it was not. */
export function whyLeftOut(pixel) {
  return payload.reasons[statusCodes[layerIndexOf(pixel)]];
}

/** Return the map's x and y of a pixel's centre, or null if the page does not know them. */
export function mapCoordinates(pixel) {
  if (positionLayers) {
    const index = thinnedIndex(pixel, grid.step, grid.cols);
    if (index < 0) return null;
    return positionLayers.map((layer) => layer.at(index));
  }
  if (!grid.transform) return null;
  const [a, b, c, d, e, f] = grid.transform;
  const col = pixel.col - grid.left + 0.5;
  const row = pixel.row - grid.top + 0.5;
  return [a * col + b * row + c, d * col + e * row + f];
}

/** Return a pixel's `spectrum` and `fit`, or null if the sketch lacks the pixel. An unmodelled pixel's fit is null. */
export function spectrumAndFit(pixel) {
  const index = thinnedIndex(pixel, sketch.step, sketch.cols);
  const fitFactor = sketchFactors[2 * index];
  const residualFactor = sketchFactors[2 * index + 1];
  if (index < 0 || Number.isNaN(fitFactor)) return null;

  const fit = decodeSpectrum(fitCodes, fitAxes, index, fitFactor);
  const residual = decodeSpectrum(residualCodes, residualAxes, index, residualFactor);
  const spectrum = fit.map((value, band) => value + residual[band]);
  return { spectrum, fit: fitFactor ? fit : null };
}

/** Restore one pixel's fit or residual from its codes. Without `axes`, there is a code for each band. */
function decodeSpectrum(codes, axes, index, factor) {
  const codeCount = axes ? axes.length / sketch.bands : sketch.bands;
  const pixelCodes = codes.subarray(index * codeCount, (index + 1) * codeCount);
  const amounts = Array.from(pixelCodes, (code) => code * factor);
  if (!axes) return amounts;

  const values = new Array(sketch.bands).fill(0);
  for (const [axis, amount] of amounts.entries()) {
    for (let band = 0; band < sketch.bands; band++) {
      values[band] += amount * axes[axis * sketch.bands + band];
    }
  }
  return values;
}
