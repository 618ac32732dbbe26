// Unpacks the results that payload.py packed, and looks up a pixel in them.
//
// A pixel is { row, col }, counted in the whole cube. A large image is thinned: the layers hold one row and column in
// `grid.step`, followed by a few notable pixels.

import { byId, clamp } from "./dom.js";

export const payload = JSON.parse(byId("payload").textContent);
export const { grid } = payload;
export const isImage = !("names" in payload);
export const layers = payload.layers.map(unpackLayer);

export const statusCodes = unpackArray(payload.status, Uint8Array);
const gridPixelCount = statusCodes.length;
const positionLayers = grid.places?.map(unpackLayer); // the x and the y, only for a cube with a lookup table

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
export function unpackLayer(packed) {
  const levels = unpackArray(packed.levels, packed.bytes === 1 ? Uint8Array : Uint16Array);
  const noValue = 256 ** packed.bytes - 1;
  const at = (index) => (levels[index] === noValue ? NaN : packed.least + packed.size * levels[index]);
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
export function thinnedIndex({ row, col }, step, cols) {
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
