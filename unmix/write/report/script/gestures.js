// Lets the reader move the map and reach its pixels, with a mouse, fingers, the keyboard or the zoom buttons.

import { grid, isSamePixel, nearestPixel } from "./data.js";
import { clamp } from "./dom.js";

const LEAST_DRAG = 5; // in screen pixels; a shorter move is still a click
export const ARROW_DIRECTIONS = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};
const ZOOM_KEYS = { "+": 2, "=": 2, "-": 0.5 };

/** The reader's input to a `MapView`. */
export class MapGestures {
  /** `onPoint` is called with the pixel that the cursor reaches, and `onChoose` with one that is clicked. */
  constructor(map, { onPoint, onChoose }) {
    this.map = map;
    this.onPoint = onPoint;
    this.onChoose = onChoose;
    /** The last position of each finger or mouse that is pressed, by the pointer's id. */
    this.pressedPointers = new Map();
    this.isDragging = false;
  }

  /** Begin to handle the events of the canvas and of the zoom buttons. */
  listen() {
    const { canvas } = this.map;
    canvas.addEventListener("pointerdown", (event) => this.pointerPressed(event));
    canvas.addEventListener("pointermove", (event) => this.pointerMoved(event));
    canvas.addEventListener("pointerup", (event) => this.pointerReleased(event));
    canvas.addEventListener("pointercancel", (event) => this.pressedPointers.delete(event.pointerId));
    // On its way from a click to the panel, the pointer crosses other pixels. The clicked pixel's values must return.
    canvas.addEventListener("pointerleave", () => this.moveCursor(this.map.chosen));
    canvas.addEventListener("wheel", (event) => this.wheelTurned(event));
    canvas.addEventListener("keydown", (event) => this.keyPressed(event));
    this.map.part("zoom-in").addEventListener("click", () => this.map.zoomBy(2));
    this.map.part("zoom-out").addEventListener("click", () => this.map.zoomBy(0.5));
    this.map.part("zoom-whole").addEventListener("click", () => this.map.showWhole());
  }

  /** Put the cursor on a pixel, if there is one, and report it. */
  moveCursor(pixel) {
    if (!pixel || isSamePixel(pixel, this.map.cursor)) return;
    this.map.cursor = pixel;
    this.onPoint(pixel);
    this.map.draw();
  }

  /** Begin a click or a drag. A second finger begins a pinch, which is never a click. */
  pointerPressed(event) {
    this.map.canvas.setPointerCapture(event.pointerId);
    this.pressedPointers.set(event.pointerId, eventPoint(event));
    this.isDragging = this.pressedPointers.size > 1;
  }

  /** Move the cursor while nothing is pressed, pan with one pointer, and zoom with two. */
  pointerMoved(event) {
    const point = eventPoint(event);
    const earlierPoint = this.pressedPointers.get(event.pointerId);
    if (!earlierPoint) {
      this.moveCursor(this.map.pixelAt(point));
      return;
    }
    if (distanceBetween(point, earlierPoint) > LEAST_DRAG) this.isDragging = true;
    if (!this.isDragging) return;

    const secondFinger = this.pressedPointBesides(event.pointerId);
    if (secondFinger) {
      const earlierDistance = distanceBetween(earlierPoint, secondFinger) || 1; // which must not be zero
      this.map.zoomBy(distanceBetween(point, secondFinger) / earlierDistance, secondFinger);
    } else {
      this.map.pan(point.x - earlierPoint.x, point.y - earlierPoint.y);
    }
    this.pressedPointers.set(event.pointerId, point);
  }

  /** Return the position of a pressed pointer other than this one, or null. */
  pressedPointBesides(pointerId) {
    for (const [id, point] of this.pressedPointers) {
      if (id !== pointerId) return point;
    }
    return null;
  }

  /** Choose the pixel under a pointer that was pressed and not dragged. */
  pointerReleased(event) {
    const wasPressed = this.pressedPointers.delete(event.pointerId);
    if (!wasPressed || this.isDragging) return;
    const pixel = this.map.pixelAt(eventPoint(event));
    if (pixel) this.onChoose(pixel);
  }

  /** Zoom about the pointer. Until the map has been clicked, the wheel scrolls the page, unless Ctrl is held. */
  wheelTurned(event) {
    if (!event.ctrlKey && document.activeElement !== this.map.canvas) return;
    event.preventDefault();
    this.map.zoomBy(event.deltaY < 0 ? 1.25 : 0.8, eventPoint(event));
  }

  /** Handle the arrows, Enter, plus and minus. The cursor begins in the middle of the image. */
  keyPressed(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const middle = { row: grid.top + grid.height / 2, col: grid.left + grid.width / 2 };
    const cursor = this.map.cursor ?? nearestPixel(middle, grid.step);

    if (event.key in ARROW_DIRECTIONS) {
      this.stepCursor(cursor, ARROW_DIRECTIONS[event.key], event.shiftKey ? 10 : 1);
    } else if (event.key in ZOOM_KEYS) {
      this.map.zoomBy(ZOOM_KEYS[event.key], this.map.screenPointOf(cursor));
    } else if (event.key === "Enter") {
      this.onChoose(cursor);
    } else {
      return;
    }
    event.preventDefault();
  }

  /** Move the cursor along the row or the column that runs nearest to a direction on the screen, and keep it in view. */
  stepCursor(cursor, screenDirection, stepCount) {
    // With w = 0, the matrix treats x and y as a direction and not as a point.
    const direction = this.map.view.inverse().transformPoint({ ...screenDirection, w: 0 });
    const target = { row: cursor.row, col: cursor.col };
    if (Math.abs(direction.x) >= Math.abs(direction.y)) {
      target.col += Math.sign(direction.x) * stepCount * grid.step;
    } else {
      target.row += Math.sign(direction.y) * stepCount * grid.step;
    }
    this.moveCursor(nearestPixel(target, grid.step));

    const { x, y } = this.map.screenPointOf(this.map.cursor);
    const { clientWidth, clientHeight } = this.map.canvas;
    this.map.pan(clamp(x, 0, clientWidth) - x, clamp(y, 0, clientHeight) - y);
  }
}

/** Return where on the canvas an event happened. */
export function eventPoint(event) {
  return { x: event.offsetX, y: event.offsetY };
}

/** Return the distance between two points of the screen. */
export function distanceBetween(first, second) {
  return Math.hypot(first.x - second.x, first.y - second.y);
}
