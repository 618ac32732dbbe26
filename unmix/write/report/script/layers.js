// The map's menu of views, with the legend and the stretch. The chosen view is painted into an image off the screen.

import { grid } from "./data.js";
import { byId, clamp, element, formatNumber, formatShare, swatch, toRgb } from "./dom.js";

const ROUNDING_SHARE = 1e-4; // of a scale: a value that is less far beyond its end is only rounded

/** The view that the reader has chosen, as an `image` with one dot for each pixel that the page holds. */
export class LayerPainter {
  /** `views` are described in views.js. `onPaint` is called whenever the image has changed. */
  constructor(views, onPaint) {
    this.views = new Map(views.map((view, index) => [view.key ?? String(index), view]));
    this.onPaint = onPaint;
    this.image = element("canvas", { width: grid.cols, height: grid.rows });
    fillMenu(this.views);
    byId("layer").addEventListener("change", () => this.showChosenLayer());
    byId("top").addEventListener("input", () => this.paint());
  }

  /** The view that the menu names. */
  get view() {
    return this.views.get(byId("layer").value);
  }

  /** The chosen layer of values. It is undefined while the scene or a map of categories is shown. */
  get layer() {
    return this.view.layer;
  }

  /** Whether the scene itself is shown, in colour. */
  get showsScene() {
    return this.view.key === "scene";
  }

  /** Paint the view that the menu names, with its legend or its stretch. */
  showChosenLayer() {
    byId("stretch").hidden = !this.layer;
    if (this.layer) this.resetStretch();
    this.paint();
  }

  /** Set the slider to the layer's own scale. The slider is logarithmic, from the widest span to a hundredth of it. */
  resetStretch() {
    const [low, high] = this.layer.ends;
    this.widestSpan = this.layer.kind === "fraction" ? Math.max(high, 1) : 3 * (high - low);
    byId("top").value = Math.log10((high - low) / this.widestSpan);
    this.initialSliderValue = byId("top").value;
  }

  /** Return the values at the two ends of the ramp of colours. A scale around zero is stretched on both sides. */
  stretchedEnds() {
    const sliderValue = byId("top").value;
    // The slider moves in steps, so it cannot give the layer's own scale exactly.
    if (sliderValue === this.initialSliderValue) return this.layer.ends;
    const span = Number((this.widestSpan * 10 ** sliderValue).toPrecision(2));
    if (this.layer.isSigned) return [-span / 2, span / 2];
    const [low] = this.layer.ends;
    return [low, low + span];
  }

  /** Colour every pixel of the image, and explain the colours. A pixel without a colour stays clear. */
  paint() {
    let colourAt = this.view.colourAt;
    let clipping = "";
    if (this.layer) {
      colourAt = rampColouring(this.layer, this.stretchedEnds());
      clipping = labelRamp(this.layer, this.stretchedEnds());
    }

    const hasClearPixels = paintPixels(this.image, colourAt);

    const legend = [...(this.view.legend ?? [])];
    if (hasClearPixels) legend.push(["no value", "var(--no-data)"]);
    byId("legend").replaceChildren(...legend.map(([name, colour]) => element("span", {}, swatch(colour), name)));
    byId("view-note").textContent = [this.view.note, clipping].filter(Boolean).join(" ");
    this.onPaint();
  }
}

/** Colour each pixel of a canvas by its index. Return whether any pixel has no colour, and so stays clear. */
export function paintPixels(image, colourAt) {
  const pixels = new ImageData(grid.cols, grid.rows);
  let hasClearPixels = false;
  for (let index = 0; index < grid.cols * grid.rows; index++) {
    const colour = colourAt(index);
    if (!colour) {
      hasClearPixels = true;
      continue;
    }
    pixels.data.set(colour, 4 * index);
    pixels.data[4 * index + 3] = 255;
  }
  image.getContext("2d").putImageData(pixels, 0, 0);
  return hasClearPixels;
}

/** Fill the menu with some views by their keys, each in its group. */
function fillMenu(views) {
  const menu = byId("layer");
  const groups = new Map();
  for (const [value, { name, group }] of views) {
    if (group && !groups.has(group)) {
      groups.set(group, element("optgroup", { label: group }));
      menu.append(groups.get(group));
    }
    (groups.get(group) ?? menu).append(element("option", { value }, name));
  }
}

/** Show a layer's ramp of colours with the values at its ends. Return a sentence for each end that clips any pixel. */
function labelRamp(layer, [low, high]) {
  const tolerance = ROUNDING_SHARE * (high - low);
  const values = Float64Array.from({ length: grid.cols * grid.rows }, (_, index) => layer.at(index));
  const knownValues = values.filter((value) => !Number.isNaN(value));
  const below = knownValues.filter((value) => value < low - tolerance);
  const above = knownValues.filter((value) => value > high + tolerance);

  const format = (value) => `${layer.isSigned && value > 0 ? "+" : ""}${formatNumber(value)}${layer.unit ?? ""}`;
  byId("low").textContent = `${below.length ? "≤ " : ""}${format(low)}`;
  byId("high").textContent = `${above.length ? "≥ " : ""}${format(high)}`;
  byId("ramp").style.background = `linear-gradient(to right, ${layer.ramp.join(", ")})`;

  const parts = [];
  if (below.length) {
    const least = below.reduce((first, second) => Math.min(first, second));
    parts.push(`${formatShare(below.length / knownValues.length)} of the pixels below it, down to ${format(least)}`);
  }
  if (above.length) {
    const most = above.reduce((first, second) => Math.max(first, second));
    parts.push(`${formatShare(above.length / knownValues.length)} of the pixels above it, up to ${format(most)}`);
  }
  return parts.length ? `The scale clips ${parts.join(", and ")}.` : "";
}

/** Colour each pixel by its value in a layer, whose ramp of colours is spread between two values. */
function rampColouring(layer, [low, high]) {
  const stops = layer.ramp.map(toRgb);
  const colourTable = Array.from({ length: 257 }, (_, level) => interpolateColour(stops, level / 256));
  return (index) => colourTable[Math.round(256 * clamp((layer.at(index) - low) / (high - low), 0, 1))];
}

/** Return the colour at a share, from 0 to 1, of the way through some evenly spaced colours. */
function interpolateColour(stops, share) {
  const position = Math.min(share, 0.9999) * (stops.length - 1); // just below 1, so that a next stop exists
  const before = stops[Math.floor(position)];
  const after = stops[Math.floor(position) + 1];
  return before.map((level, channel) => level + (after[channel] - level) * (position % 1));
}
