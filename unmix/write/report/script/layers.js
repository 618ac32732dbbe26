// The map's menu of layers, with the legend and the stretch. The chosen layer is painted into an image off the screen.

import { grid, layers, payload, unpackArray } from "./data.js";
import { byId, clamp, element, formatNumber, swatch } from "./dom.js";

const NO_PIXEL = 255; // in the map of dominant materials
const LAYER_GROUPS = { fraction: "Fraction", other: "Fit", deviation: "Error bar" };

/** The layer that the reader has chosen, as an `image` with one dot for each pixel that the page holds. */
export class LayerPainter {
  /** `onPaint` is called whenever the image has changed. */
  constructor(onPaint) {
    this.onPaint = onPaint;
    this.image = element("canvas", { width: grid.cols, height: grid.rows });
    this.dominantCodes = unpackArray(payload.dominant, Uint8Array);
    fillLayerMenu();
    byId("layer").addEventListener("change", () => this.showChosenLayer());
    byId("top").addEventListener("input", () => this.paint());
  }

  /** The chosen layer of values. It is undefined while the scene or the dominant materials are shown. */
  get layer() {
    return layers[byId("layer").value];
  }

  /** Whether the scene itself is shown, in colour. */
  get showsScene() {
    return byId("layer").value === "scene";
  }

  /** Paint the layer that the menu names, with its legend or its stretch. */
  showChosenLayer() {
    byId("stretch").hidden = !this.layer;
    byId("legend").replaceChildren(...this.legendItems());
    if (this.layer) this.resetStretch();
    this.paint();
  }

  /** Return what stands below the map, for a layer that has no ramp of colours. */
  legendItems() {
    if (this.layer) return [];
    if (this.showsScene) return payload.sources.length ? ["Dots mark the endmembers' purest pixels."] : [];
    return Object.values(payload.legend).map(([name, colour]) => element("span", {}, swatch(colour), name));
  }

  /** Set the slider to the layer's own scale. The slider is logarithmic, from the widest span to a hundredth of it. */
  resetStretch() {
    const [low, high] = this.layer.ends;
    const highestTop = this.layer.kind === "fraction" ? Math.max(high, 1) : high + 2 * (high - low);
    this.widestSpan = highestTop - low;
    byId("top").value = Math.log10((high - low) / this.widestSpan);
    this.initialSliderValue = byId("top").value;
  }

  /** Return the range of values that the ramp of colours covers. */
  stretchedSpan() {
    const sliderValue = byId("top").value;
    const [low, high] = this.layer.ends;
    // The slider moves in steps, so it cannot give the layer's own scale exactly.
    if (sliderValue === this.initialSliderValue) return high - low;
    return Number((this.widestSpan * 10 ** sliderValue).toPrecision(2));
  }

  /** Colour every pixel of the image. A pixel without a colour stays clear. */
  paint() {
    if (this.layer) this.labelRamp();
    const colourAt = this.colouring();
    const pixels = new ImageData(grid.cols, grid.rows);
    for (let index = 0; index < grid.cols * grid.rows; index++) {
      const colour = colourAt(index);
      if (!colour) continue;
      pixels.data.set(colour, 4 * index);
      pixels.data[4 * index + 3] = 255;
    }
    this.image.getContext("2d").putImageData(pixels, 0, 0);
    this.onPaint();
  }

  /** Show the layer's ramp of colours, and the values at its ends. */
  labelRamp() {
    const [low] = this.layer.ends;
    byId("low").textContent = formatNumber(low);
    byId("high").textContent = formatNumber(low + this.stretchedSpan());
    byId("ramp").style.background = `linear-gradient(to right, ${this.layer.ramp.join(", ")})`;
  }

  /** Return a function that gives the red, green and blue at an index, or nothing where the pixel has no value. */
  colouring() {
    if (this.layer) return rampColouring(this.layer, this.stretchedSpan());
    if (this.showsScene) return sceneColouring(this.dominantCodes);
    return dominantColouring(this.dominantCodes);
  }
}

/** Fill the menu. The value of an option is "dominant", "scene", or an index of `layers`. */
function fillLayerMenu() {
  const menu = byId("layer");
  menu.append(element("option", { value: "dominant" }, "The largest material"));
  if (payload.picture) menu.append(element("option", { value: "scene" }, "The scene"));

  for (const [kind, label] of Object.entries(LAYER_GROUPS)) {
    const group = element("optgroup", { label });
    for (const [index, layer] of layers.entries()) {
      if (layer.kind === kind) group.append(element("option", { value: index }, layer.name));
    }
    if (group.children.length) menu.append(group);
  }
}

/** Colour each pixel as it looks in the scene. */
function sceneColouring(dominantCodes) {
  const picture = unpackArray(payload.picture, Uint8Array);
  return (index) => (dominantCodes[index] === NO_PIXEL ? null : picture.subarray(3 * index, 3 * index + 3));
}

/** Colour each pixel by its largest material. */
function dominantColouring(dominantCodes) {
  const coloursByCode = new Map();
  for (const [code, [, colour]] of Object.entries(payload.legend)) {
    coloursByCode.set(Number(code), toRgb(colour));
  }
  return (index) => coloursByCode.get(dominantCodes[index]);
}

/** Colour each pixel by its value in a layer, whose ramp of colours is spread over `span`. */
function rampColouring(layer, span) {
  const [low] = layer.ends;
  const stops = layer.ramp.map(toRgb);
  const colourTable = Array.from({ length: 256 }, (_, level) => interpolateColour(stops, level / 255));
  return (index) => colourTable[Math.round(255 * clamp((layer.at(index) - low) / span, 0, 1))];
}

/** Return the colour at a share, from 0 to 1, of the way through some evenly spaced colours. */
function interpolateColour(stops, share) {
  const position = Math.min(share, 0.9999) * (stops.length - 1); // just below 1, so that a next stop exists
  const before = stops[Math.floor(position)];
  const after = stops[Math.floor(position) + 1];
  return before.map((level, channel) => level + (after[channel] - level) * (position % 1));
}

/** Return the red, green and blue of a colour such as "#0072b2". */
function toRgb(colour) {
  return [1, 3, 5].map((start) => Number.parseInt(colour.slice(start, start + 2), 16));
}
