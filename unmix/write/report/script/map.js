// Shows the chosen layer on a canvas, with north up wherever the cube has a transform, and with marks and a scale bar.

import { grid, nearestPixel, payload, rectangleOf } from "./data.js";
import { byId, clamp, formatNumber, roundDownToStep } from "./dom.js";
import { drawDot, drawLabel, drawOutline, MARK_BLACK } from "./marks.js";

// In screen pixels.
const LONGEST_SCALE_BAR = 130;
const LARGEST_PIXEL = 80; // a tiny image may be enlarged further
const SMALLEST_OUTLINE = 8;

const CHOSEN_COLOUR = "#d55e00";

/** The map, and the part of the cube that it shows. */
export class MapView {
  /**
   * The ids of the map's elements begin with `idPrefix`. `makePainter` is given the function to call after painting. It
   * returns an object that has an `image`, `showChosenLayer` and `showsScene`, as `LayerPainter` does.
   */
  constructor(idPrefix, makePainter) {
    this.idPrefix = idPrefix;
    this.canvas = this.part("map");
    /** The matrix from the cube's columns and rows to screen pixels. It is set once the canvas has a size. */
    this.view = null;
    this.leastZoom = null;
    /** Rectangles that the verdict names, each with a `label`. */
    this.marks = [];
    /** Pixels that the reader has picked as endmembers, each with a `name`. */
    this.picks = [];
    /** The pixel under the pointer, or the one that the keyboard has reached. */
    this.cursor = null;
    /** The pixel that was last clicked. */
    this.chosen = null;
    /** Functions that draw on the canvas's context, in screen pixels, below the marks. */
    this.overlays = [];

    this.painter = makePainter(() => this.draw());
    this.painter.showChosenLayer();
    this.part("north").textContent = grid.transform ? "↑ N" : "Rows run down";
    this.followCanvasSize();
  }

  /** Return one of this map's elements, such as "scale". */
  part(name) {
    return byId(this.idPrefix + name);
  }

  /** The screen pixels along one pixel of the cube. */
  get zoom() {
    return zoomOf(this.view);
  }

  /** Show the whole image whenever the canvas gets a new width. A new height keeps the view. */
  followCanvasSize() {
    let earlierWidth = 0;
    const observer = new ResizeObserver(() => {
      const width = this.canvas.clientWidth;
      if (width && width !== earlierWidth) {
        this.showWhole();
      } else {
        this.draw();
      }
      earlierWidth = width;
    });
    observer.observe(this.canvas);
  }

  /** Fit the whole image into the canvas. The reader can zoom out to half that size. */
  showWhole() {
    this.showRectangle(wholeRectangle(), 0);
    this.leastZoom = this.zoom / 2;
  }

  /** Fit a rectangle of the cube into the canvas, with a margin of so many of the cube's pixels. */
  showRectangle(rectangle, margin = 12) {
    this.view = viewOfRectangle(rectangle, margin, this.canvas.clientWidth, this.canvas.clientHeight);
    this.draw();
  }

  /** Move the image by so many screen pixels. */
  pan(right, down) {
    this.view.preMultiplySelf(new DOMMatrix().translate(right, down));
    this.zoomBy(1); // which draws, and brings the zoom back within its limits if `showRectangle` went beyond them
  }

  /** Move a pixel to the centre of the canvas, unless it is in view already. */
  bringIntoView(pixel) {
    const { x, y } = this.screenPointOf(pixel);
    const { clientWidth, clientHeight } = this.canvas;
    const isInView = x >= 0 && x <= clientWidth && y >= 0 && y <= clientHeight;
    if (!isInView) this.pan(clientWidth / 2 - x, clientHeight / 2 - y);
  }

  /** Enlarge the image by a factor, as far as the limits allow. A point of the screen stays still: by default, the centre. */
  zoomBy(factor, { x, y } = { x: this.canvas.clientWidth / 2, y: this.canvas.clientHeight / 2 }) {
    const mostZoom = Math.max(LARGEST_PIXEL, 8 * this.leastZoom);
    const allowedFactor = clamp(this.zoom * factor, this.leastZoom, mostZoom) / this.zoom;
    this.view.preMultiplySelf(new DOMMatrix().translate(x, y).scale(allowedFactor).translate(-x, -y));
    this.draw();
  }

  /** Return the point of the screen at a pixel's centre. */
  screenPointOf({ row, col }) {
    return this.view.transformPoint({ x: col + 0.5, y: row + 0.5 });
  }

  /** Return the pixel that the page shows at a point of the screen, or null outside the image. */
  pixelAt(screenPoint) {
    const { x, y } = this.view.inverse().transformPoint(screenPoint);
    const isInside = x >= grid.left && x < grid.left + grid.width && y >= grid.top && y < grid.top + grid.height;
    if (!isInside) return null;
    return nearestPixel({ row: y - 0.5, col: x - 0.5 }, grid.step);
  }

  /** Draw the layer, the marks on it, and the scale bar. */
  draw() {
    if (!this.view) return;
    // Setting the size also clears the canvas.
    this.canvas.width = this.canvas.clientWidth * devicePixelRatio;
    this.canvas.height = this.canvas.clientHeight * devicePixelRatio;
    const context = this.canvas.getContext("2d");
    const screenToDevice = new DOMMatrix().scale(devicePixelRatio);
    drawImageInView(context, this.painter.image, this.view, screenToDevice);

    context.setTransform(screenToDevice);
    if (this.painter.showsScene) this.drawSourcePixels(context);
    for (const drawOverlay of this.overlays) drawOverlay(context);
    this.drawMarks(context);
    this.drawScaleBar();
  }

  /** Draw a dot on each pixel that an endmember was taken from. */
  drawSourcePixels(context) {
    for (const { colour, pixels } of payload.sources) {
      for (const [row, col] of pixels) {
        drawDot(context, this.screenPointOf({ row: row + grid.top, col: col + grid.left }), colour);
      }
    }
  }

  /** Draw the verdict's rectangles, the picks, the cursor and the chosen pixel. */
  drawMarks(context) {
    for (const mark of this.marks) {
      const corners = this.outlineOf(mark);
      drawOutline(context, corners);
      drawLabel(context, corners[1], mark.label);
    }
    for (const pick of this.picks) {
      const point = this.screenPointOf(pick);
      drawDot(context, point, MARK_BLACK);
      drawLabel(context, point, pick.name);
    }
    if (this.cursor) drawOutline(context, this.outlineOf(rectangleOf(this.cursor)));
    if (this.chosen) drawDot(context, this.screenPointOf(this.chosen), CHOSEN_COLOUR);
  }

  /** Return a rectangle's corners on the screen. It is widened to whole thinned pixels, and until it can be seen. */
  outlineOf(rectangle) {
    const marginForThinning = (grid.step - 1) / 2;
    const marginToBeSeen = (SMALLEST_OUTLINE / this.zoom - 1) / 2;
    const corners = cornersOf(rectangle, Math.max(marginForThinning, marginToBeSeen, 0));
    return corners.map((corner) => this.view.transformPoint(corner));
  }

  /** Give the scale bar a round length, in metres if the pixels' size is known. */
  drawScaleBar() {
    const lengthPerScreenPixel = (grid.pixelMetres ?? 1) / this.zoom;
    const length = roundDownToStep(LONGEST_SCALE_BAR * lengthPerScreenPixel);
    this.part("scale").style.width = `${length / lengthPerScreenPixel}px`;
    this.part("scale").textContent = describeLength(length);
  }
}

/** Return the rectangle of the whole image. */
export function wholeRectangle() {
  return { rows: [grid.top, grid.top + grid.height - 1], columns: [grid.left, grid.left + grid.width - 1] };
}

/** Return the view that fits a rectangle of the cube, with a margin of the cube's pixels, into a part of the screen. */
export function viewOfRectangle(rectangle, margin, width, height) {
  const northUp = northUpMatrix();
  const corners = cornersOf(rectangle, margin).map((corner) => northUp.transformPoint(corner));
  const xs = corners.map(({ x }) => x);
  const ys = corners.map(({ y }) => y);
  const left = Math.min(...xs);
  const right = Math.max(...xs);
  const top = Math.min(...ys);
  const bottom = Math.max(...ys);

  return new DOMMatrix()
    .translate(width / 2, height / 2)
    .scale(Math.min(width / (right - left), height / (bottom - top)))
    .translate(-(left + right) / 2, -(top + bottom) / 2)
    .multiply(northUp);
}

/** Draw an image that has a dot for each pixel of the page's grid. */
export function drawImageInView(context, image, view, screenToDevice) {
  // A pixel of a thinned image is centred on those that it stands for.
  const shift = (1 - grid.step) / 2;
  const imageToCube = new DOMMatrix().translate(grid.left + shift, grid.top + shift).scale(grid.step);
  context.setTransform(screenToDevice.multiply(view).multiply(imageToCube));
  context.imageSmoothingEnabled = zoomOf(view) * grid.step < 1;
  context.drawImage(image, 0, 0);
}

/** Return the screen pixels along one pixel of the cube, in a view. */
function zoomOf({ a, b, c, d }) {
  return Math.sqrt(Math.abs(a * d - b * c));
}

/** Return the matrix from the cube's columns and rows to a plane with north up, in which a pixel has an area of one. */
function northUpMatrix() {
  const [a, b, , d, e] = grid.transform ?? [1, 0, 0, 0, -1];
  const cosLatitude = grid.cosLatitude ?? 1;
  const pixelSide = Math.sqrt(Math.abs(a * e - b * d) * cosLatitude);
  return new DOMMatrix([a * cosLatitude, -d, b * cosLatitude, -e, 0, 0].map((value) => value / pixelSide));
}

/** Return the corners of a rectangle with a margin, in the cube's columns and rows, clockwise from the top left. */
function cornersOf({ rows, columns }, margin) {
  const top = rows[0] - margin;
  const bottom = rows[1] + 1 + margin;
  const left = columns[0] - margin;
  const right = columns[1] + 1 + margin;
  return [
    { x: left, y: top },
    { x: right, y: top },
    { x: right, y: bottom },
    { x: left, y: bottom },
  ];
}

/** Write the length of the scale bar with its unit. */
function describeLength(length) {
  if (!grid.pixelMetres) return `${formatNumber(length)} pixels`;
  if (length < 1000) return `${formatNumber(length)} m`;
  return `${formatNumber(length / 1000)} km`;
}
