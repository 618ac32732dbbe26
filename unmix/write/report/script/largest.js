// Finds the pixel that has a layer's largest value. Many pixels may share that value, such as all the pure ones.

import { grid, payload, pixelAtIndex } from "./data.js";

/** Return the pixel whose value is the largest, or null. A scale around zero counts losses as well as gains. */
export function largestPixelIn(layer) {
  const gridCount = grid.rows * grid.cols;
  let largestSize = -Infinity;
  let tiedIndices = [];
  for (let index = 0; index < gridCount + payload.notable.length; index++) {
    const size = layer.isSigned ? Math.abs(layer.at(index)) : layer.at(index);
    if (size > largestSize) {
      largestSize = size;
      tiedIndices = [];
    }
    if (size === largestSize) tiedIndices.push(index);
  }
  if (!tiedIndices.length) return null;

  const tiedOnGrid = tiedIndices.filter((index) => index < gridCount);
  if (!tiedOnGrid.length) return pixelAtIndex(tiedIndices[0]);
  return mostCentral(deepestInside(tiedOnGrid).map(pixelAtIndex));
}

/** Return those of some indices that are furthest from any other pixel: the core of their thickest patch. */
function deepestInside(indices) {
  const depths = new Uint32Array(grid.rows * grid.cols);
  const depthAt = (row, col) => {
    const isInside = row >= 0 && row < grid.rows && col >= 0 && col < grid.cols;
    return isInside ? depths[row * grid.cols + col] : 0;
  };
  const depthFrom = (index, direction) => {
    const row = Math.floor(index / grid.cols);
    const col = index % grid.cols;
    return 1 + Math.min(depthAt(row + direction, col), depthAt(row, col + direction));
  };

  // One pass measures the way to the top and the left, and the other the way to the bottom and the right.
  for (const index of indices) depths[index] = depthFrom(index, -1);
  for (const index of [...indices].reverse()) depths[index] = Math.min(depths[index], depthFrom(index, 1));
  const greatestDepth = indices.reduce((most, index) => Math.max(most, depths[index]), 0);
  return indices.filter((index) => depths[index] === greatestDepth);
}

/** Return the one of some pixels that is nearest to their centre. */
function mostCentral(pixels) {
  const row = pixels.reduce((sum, pixel) => sum + pixel.row, 0) / pixels.length;
  const col = pixels.reduce((sum, pixel) => sum + pixel.col, 0) / pixels.length;
  const distanceOf = (pixel) => Math.hypot(pixel.row - row, pixel.col - col);
  return pixels.reduce((best, pixel) => (distanceOf(pixel) < distanceOf(best) ? pixel : best));
}
