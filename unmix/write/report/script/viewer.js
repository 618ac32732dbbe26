// The viewer that every kind of result has: a map with a menu of views, and a panel with the values of one pixel.

import { grid, rectangleOf } from "./data.js";
import { byId, scrollToShow } from "./dom.js";
import { MapGestures } from "./gestures.js";
import { largestPixelIn } from "./largest.js";
import { LayerPainter } from "./layers.js";
import { MapView } from "./map.js";
import { describeFractions, showReadout } from "./pixel.js";

const MARGIN_AROUND_LARGEST = 12; // in the pixels that the page holds

/** The map and its panel. */
export class Viewer {
  /**
   * `views` are the entries of the menu; see views.js. `describe` returns the panel's elements for a pixel, and
   * `onChoose` is called with each pixel that the reader chooses.
   */
  constructor({ views, describe = describeFractions, onChoose }) {
    this.describe = describe;
    this.onChoose = onChoose;
    this.map = new MapView("", (onPaint) => new LayerPainter(views, onPaint));

    const onPoint = (pixel) => this.showValues(pixel);
    new MapGestures(this.map, { onPoint, onChoose: (pixel) => this.chooseOnMap(pixel) }).listen();
    byId("largest").addEventListener("click", () => this.goToLargest());
  }

  /** Fill the panel with a pixel's place and values. */
  showValues(pixel) {
    showReadout(pixel, this.describe(pixel));
  }

  /** Mark a pixel, and keep its values in the panel. */
  choose(pixel) {
    this.map.chosen = pixel;
    this.map.cursor = pixel;
    this.map.draw();
    this.showValues(pixel);
    this.onChoose(pixel);
  }

  /** Choose a pixel that was clicked. The page scrolls only if the panel is out of view, as it is on a phone. */
  chooseOnMap(pixel) {
    this.choose(pixel);
    const panel = byId("readout");
    const isBelowMap = panel.getBoundingClientRect().top >= this.map.canvas.getBoundingClientRect().bottom;
    if (isBelowMap) scrollToShow(panel);
  }

  /** Choose a pixel that a button leads to, and bring it into view: on the map, and the map on the screen. */
  goTo(pixel, ...furtherElements) {
    this.map.bringIntoView(pixel);
    this.choose(pixel);
    scrollToShow(this.map.canvas, byId("readout"), ...furtherElements);
  }

  /** Zoom to the pixel with the largest value in the shown layer, and choose it. */
  goToLargest() {
    const pixel = largestPixelIn(this.map.painter.layer);
    if (!pixel) return;
    this.map.showRectangle(rectangleOf(pixel), MARGIN_AROUND_LARGEST * grid.step);
    this.goTo(pixel);
  }

  /** Show the map and the panel again, after the layers' values have changed. */
  refresh() {
    this.map.painter.paint();
    if (this.map.cursor) this.showValues(this.map.cursor);
  }
}
