// The map: one layer at a time, to pan and zoom, with north up wherever the cube has a transform.

import { content, grid, isSame, layers, nearest, unpacked } from "./data.js";
import { byId, clamp, element, rounded, roundStep, swatch } from "./dom.js";

const DRAG_FROM = 5; // screen pixels
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const NO_PIXEL = 255;

const rgb = (colour) => [1, 3, 5].map((start) => Number.parseInt(colour.slice(start, start + 2), 16));

/** From the cube's columns and rows to a plane with north up, in which a pixel has an area of one. */
function onPlane() {
  const [a, b, , d, e] = grid.transform ?? [1, 0, 0, 0, -1];
  const cosLatitude = grid.cosLatitude ?? 1;
  const size = Math.sqrt(Math.abs(a * e - b * d) * cosLatitude);
  return new DOMMatrix([a * cosLatitude, -d, b * cosLatitude, -e, 0, 0].map((value) => value / size));
}

export class MapView {
  /** `point` gets the pixel under the pointer, and `choose` one that is clicked. */
  constructor({ point, choose }) {
    Object.assign(this, { point, choose, canvas: byId("map"), pointers: new Map(), marks: [], picks: [] });
    this.image = element("canvas", { width: grid.cols, height: grid.rows });
    this.dominant = unpacked(content.dominant, Uint8Array);
    this.listLayers();
    this.listen();
    byId("north").textContent = grid.transform ? "↑ N" : "Rows run down";
    let width = 0;
    new ResizeObserver(() => {
      if (this.canvas.clientWidth && this.canvas.clientWidth !== width) this.showWhole();
      else this.draw();
      width = this.canvas.clientWidth;
    }).observe(this.canvas);
  }

  listLayers() {
    const option = (label, value) => element("option", { value }, label);
    const group = (label, kind) => {
      const own = layers.flatMap((layer, index) => (layer.kind === kind ? [option(layer.name, index)] : []));
      return own.length ? [element("optgroup", { label }, ...own)] : [];
    };
    byId("layer").append(
      option("The largest material", "dominant"),
      ...(content.picture ? [option("The scene", "scene")] : []),
      ...group("Fraction", "fraction"),
      ...group("Fit", "other"),
      ...group("Error bar", "deviation"),
    );
    byId("layer").addEventListener("change", () => this.showLayer());
    byId("top").addEventListener("input", () => this.paint());
    this.showLayer();
  }

  /** The slider takes the top of the scale from the layer's widest down to a hundredth of that. */
  showLayer() {
    const choice = byId("layer").value;
    this.layer = layers[choice];
    byId("stretch").hidden = !this.layer;
    const entries = choice === "dominant" ? Object.values(content.legend) : [];
    byId("legend").replaceChildren(...entries.map(([name, colour]) => element("span", {}, swatch(colour), name)));
    if (choice === "scene" && content.sources.length) byId("legend").append("Dots mark the endmembers' purest pixels.");
    if (this.layer) {
      const [low, high] = this.layer.ends;
      this.widest = (this.layer.kind === "fraction" ? Math.max(high, 1) : high + 2 * (high - low)) - low;
      byId("top").value = Math.log10((high - low) / this.widest);
      this.opening = byId("top").value;
    }
    this.paint();
  }

  /** A function from a pixel's index to its colour, or to nothing where it has none. */
  colouring() {
    if (byId("layer").value === "scene") {
      const picture = unpacked(content.picture, Uint8Array);
      return (index) => this.dominant[index] !== NO_PIXEL && picture.subarray(3 * index, 3 * index + 3);
    }
    if (!this.layer) {
      const colours = new Map(Object.entries(content.legend).map(([number, own]) => [Number(number), rgb(own[1])]));
      return (index) => colours.get(this.dominant[index]);
    }
    const { ramp, ends, at } = this.layer;
    const stretched = Number((this.widest * 10 ** byId("top").value).toPrecision(2));
    const span = byId("top").value === this.opening ? ends[1] - ends[0] : stretched; // the slider moves in steps
    byId("low").textContent = rounded(ends[0]);
    byId("high").textContent = rounded(ends[0] + span);
    byId("ramp").style.background = `linear-gradient(to right, ${ramp.join(", ")})`;
    const stops = ramp.map(rgb);
    const table = Array.from({ length: 256 }, (_, level) => {
      const place = Math.min(level / 255, 0.9999) * (stops.length - 1);
      const [from, to] = stops.slice(Math.floor(place));
      return from.map((part, channel) => part + (to[channel] - part) * (place % 1));
    });
    return (index) => table[Math.round(255 * clamp((at(index) - ends[0]) / span, 0, 1))];
  }

  paint() {
    const colourOf = this.colouring();
    const pixels = new ImageData(grid.cols, grid.rows);
    for (let index = 0; index < grid.cols * grid.rows; index++) {
      const colour = colourOf(index);
      if (!colour) continue;
      pixels.data.set(colour, 4 * index);
      pixels.data[4 * index + 3] = 255;
    }
    this.image.getContext("2d").putImageData(pixels, 0, 0);
    this.draw();
  }

  showWhole() {
    this.show({ rows: [grid.top, grid.top + grid.height - 1], columns: [grid.left, grid.left + grid.width - 1] }, 0);
    this.leastZoom = this.zoom / 2;
  }

  /** Fit a rectangle of the cube into the view, with so many pixels around it. */
  show({ rows, columns }, around = 12) {
    const plane = onPlane();
    const corners = [rows[0] - around, rows[1] + 1 + around].flatMap((y) =>
      [columns[0] - around, columns[1] + 1 + around].map((x) => plane.transformPoint({ x, y })),
    );
    const [xs, ys] = [corners.map(({ x }) => x), corners.map(({ y }) => y)];
    const [left, right, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
    const { clientWidth, clientHeight } = this.canvas;
    this.view = new DOMMatrix()
      .translate(clientWidth / 2, clientHeight / 2)
      .scale(Math.min(clientWidth / (right - left), clientHeight / (bottom - top)))
      .translate(-(left + right) / 2, -(top + bottom) / 2)
      .multiply(plane);
    this.draw();
  }

  /** Screen pixels for each of the cube's. */
  get zoom() {
    return Math.sqrt(Math.abs(this.view.a * this.view.d - this.view.b * this.view.c));
  }

  move(right, down, factor = 1, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const allowed = clamp(this.zoom * factor, this.leastZoom, Math.max(80, 8 * this.leastZoom)) / this.zoom;
    this.view.preMultiplySelf(
      new DOMMatrix()
        .translate(right + x, down + y)
        .scale(allowed)
        .translate(-x, -y),
    );
    this.draw();
  }

  onScreen({ row, col }) {
    return this.view.transformPoint({ x: col + 0.5, y: row + 0.5 });
  }

  /** The pixel that the page has at a point of the screen, or null beyond the image. */
  pixelAt(point) {
    const { x, y } = this.view.inverse().transformPoint(point);
    const inside = x >= grid.left && x < grid.left + grid.width && y >= grid.top && y < grid.top + grid.height;
    return inside ? nearest({ row: y - 0.5, col: x - 0.5 }, grid.step) : null;
  }

  draw() {
    const { canvas, view } = this;
    if (!view) return;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    const screen = new DOMMatrix().scale(devicePixelRatio);
    // A thinned pixel stands for those around it.
    const shift = (1 - grid.step) / 2;
    pen.setTransform(
      screen
        .multiply(view)
        .translate(grid.left + shift, grid.top + shift)
        .scale(grid.step),
    );
    pen.imageSmoothingEnabled = this.zoom * grid.step < 1;
    pen.drawImage(this.image, 0, 0);
    pen.setTransform(screen);
    for (const { colour, pixels } of byId("layer").value === "scene" ? content.sources : []) {
      for (const [row, col] of pixels) this.dot(pen, { row: row + grid.top, col: col + grid.left }, colour);
    }
    for (const mark of this.marks) this.outline(pen, mark);
    for (const pick of this.picks) this.dot(pen, pick, "#111111", pick.name);
    if (this.cursor)
      this.outline(pen, { rows: [this.cursor.row, this.cursor.row], columns: [this.cursor.col, this.cursor.col] });
    if (this.chosen) this.dot(pen, this.chosen, "#d55e00");
    this.drawScale();
  }

  /** White on black, which shows on any colour. */
  outline(pen, { rows, columns, label }) {
    const margin = Math.max((grid.step - 1) / 2, 4 / this.zoom - 0.5, 0);
    const [top, bottom] = [rows[0] - margin, rows[1] + 1 + margin];
    const [left, right] = [columns[0] - margin, columns[1] + 1 + margin];
    const corners = [
      [left, top],
      [right, top],
      [right, bottom],
      [left, bottom],
    ];
    const points = corners.map(([x, y]) => this.view.transformPoint({ x, y }));
    const path = new Path2D(`M${points.map(({ x, y }) => `${x} ${y}`).join("L")}Z`);
    for (const [strokeStyle, lineWidth] of [
      ["#111111", 4],
      ["#ffffff", 2],
    ]) {
      Object.assign(pen, { strokeStyle, lineWidth }).stroke(path);
    }
    if (label) this.write(pen, label, points[1]);
  }

  dot(pen, pixel, fillStyle, label) {
    const point = this.onScreen(pixel);
    Object.assign(pen, { fillStyle, strokeStyle: "#ffffff", lineWidth: 1.5 }).beginPath();
    pen.arc(point.x, point.y, 4.5, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
    if (label) this.write(pen, label, point);
  }

  write(pen, text, { x, y }) {
    Object.assign(pen, { font: "bold 14px sans-serif", fillStyle: "#ffffff", strokeStyle: "#111111", lineWidth: 4 });
    const room = this.canvas.clientWidth - pen.measureText(text).width - 4;
    const place = [x < this.canvas.clientWidth + 8 ? Math.min(x + 7, room) : x, y > -8 ? Math.max(y + 5, 15) : y];
    pen.lineJoin = "round";
    pen.strokeText(text, ...place);
    pen.fillText(text, ...place);
  }

  drawScale() {
    const perScreenPixel = (grid.pixelMetres ?? 1) / this.zoom;
    const length = roundStep(130 * perScreenPixel);
    const metres = length < 1000 ? `${rounded(length)} m` : `${rounded(length / 1000)} km`;
    byId("scale").style.width = `${length / perScreenPixel}px`;
    byId("scale").textContent = grid.pixelMetres ? metres : `${rounded(length)} pixels`;
  }

  setCursor(pixel) {
    if (!pixel || isSame(pixel, this.cursor)) return;
    this.cursor = pixel;
    this.point(pixel);
    this.draw();
  }

  listen() {
    const { canvas, pointers } = this;
    const place = (event) => ({ x: event.offsetX, y: event.offsetY });
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, place(event));
      this.dragging = pointers.size > 1;
    });
    canvas.addEventListener("pointermove", (event) => this.pointerMoved(event.pointerId, place(event)));
    // On its way to the panel, the pointer crosses other pixels.
    canvas.addEventListener("pointerleave", () => this.setCursor(this.chosen));
    canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
    canvas.addEventListener("pointerup", (event) => {
      const pixel = pointers.delete(event.pointerId) && !this.dragging && this.pixelAt(place(event));
      if (pixel) this.choose(pixel);
    });
    canvas.addEventListener("wheel", (event) => {
      // Until the map is clicked, the wheel scrolls the page.
      if (!event.ctrlKey && document.activeElement !== canvas) return;
      event.preventDefault();
      this.move(0, 0, event.deltaY < 0 ? 1.25 : 0.8, event.offsetX, event.offsetY);
    });
    canvas.addEventListener("keydown", (event) => this.keyPressed(event));
    byId("zoom-in").addEventListener("click", () => this.move(0, 0, 2));
    byId("zoom-out").addEventListener("click", () => this.move(0, 0, 0.5));
    byId("zoom-whole").addEventListener("click", () => this.showWhole());
  }

  pointerMoved(id, now) {
    const before = this.pointers.get(id);
    if (!before) {
      this.setCursor(this.pixelAt(now));
      return;
    }
    const apart = (first, second) => Math.hypot(first.x - second.x, first.y - second.y);
    this.dragging ||= apart(now, before) > DRAG_FROM;
    if (!this.dragging) return;
    const other = [...this.pointers].find(([otherId]) => otherId !== id)?.[1];
    if (other) this.move(0, 0, apart(now, other) / (apart(before, other) || 1), other.x, other.y);
    else this.move(now.x - before.x, now.y - before.y);
    this.pointers.set(id, now);
  }

  keyPressed(event) {
    const middle = { row: grid.top + grid.height / 2, col: grid.left + grid.width / 2 };
    const cursor = this.cursor ?? nearest(middle, grid.step);
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ARROWS) this.step(cursor, ARROWS[event.key], event.shiftKey ? 10 : 1);
    else if (event.key === "Enter") this.choose(cursor);
    else if (["+", "=", "-"].includes(event.key)) {
      const { x, y } = this.onScreen(cursor);
      this.move(0, 0, event.key === "-" ? 0.5 : 2, x, y);
    } else return;
    event.preventDefault();
  }

  /** Go along the row or column that lies nearest to an arrow's direction, and keep the cursor in view. */
  step(cursor, [x, y], count) {
    const along = this.view.inverse().transformPoint({ x, y, w: 0 });
    const [across, down] = Math.abs(along.x) >= Math.abs(along.y) ? [Math.sign(along.x), 0] : [0, Math.sign(along.y)];
    const distance = count * grid.step;
    this.setCursor(nearest({ row: cursor.row + distance * down, col: cursor.col + distance * across }, grid.step));
    const seen = this.onScreen(this.cursor);
    const { clientWidth, clientHeight } = this.canvas;
    this.move(clamp(seen.x, 0, clientWidth) - seen.x, clamp(seen.y, 0, clientHeight) - seen.y);
  }
}
