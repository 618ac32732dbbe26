// Restores a pixel's spectrum from the sketch, which sketch.py has compressed, and charts it with its fit and residual.

import { drawChart } from "./chart.js";
import { grid, isImage, isSamePixel, payload, thinnedIndex, unpackArray, whyLeftOut } from "./data.js";
import { byId } from "./dom.js";
import { nameOf } from "./pixel.js";

const { sketch } = payload;
const sketchFactors = unpackArray(sketch.factors, Float32Array); // for each pixel, that of the fit and of the residual
const fitCodes = unpackArray(sketch.fit, Int16Array);
const fitAxes = unpackArray(sketch.fitAxes, Float32Array);
const residualCodes = unpackArray(sketch.residual, Int8Array);
const residualAxes = sketch.residualAxes ? unpackArray(sketch.residualAxes, Float32Array) : null;

/** Chart a pixel's spectrum. A large image lacks some spectra, and then shows the nearest that it has. */
export function showSpectrumOf(pixel) {
  let chartedPixel = pixel;
  if (isImage && !whyLeftOut(pixel)) chartedPixel = nearestWithSpectrum(pixel) ?? pixel;

  let title = nameOf(chartedPixel);
  if (!isSamePixel(chartedPixel, pixel)) title += `, the nearest to ${nameOf(pixel)} whose spectrum this page holds`;
  showSpectrum(title, spectrumAndFit(chartedPixel));
}

/** Return the nearest pixel whose spectrum the sketch holds, or null. The sketch has none for a masked pixel. */
function nearestWithSpectrum(pixel) {
  let nearest = null;
  let leastDistance = Infinity;
  for (let index = 0; 2 * index < sketchFactors.length; index++) {
    if (Number.isNaN(sketchFactors[2 * index])) continue;
    const row = grid.top + sketch.step * Math.floor(index / sketch.cols);
    const col = grid.left + sketch.step * (index % sketch.cols);
    const distance = Math.hypot(row - pixel.row, col - pixel.col);
    if (distance < leastDistance) {
      leastDistance = distance;
      nearest = { row, col };
    }
  }
  return nearest;
}

/** Return a pixel's `spectrum` and `fit`, or null if the sketch lacks the pixel. An unmodelled pixel's fit is null. */
function spectrumAndFit(pixel) {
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
