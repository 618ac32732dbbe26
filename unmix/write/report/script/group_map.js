// Shows where a group lies in the scene: on the section's map, and on each group's small picture.

import { grid } from "./data.js";
import { element } from "./dom.js";
import { groupSamples, groups } from "./group_data.js";
import { paintPixels } from "./layers.js";
import { drawImageInView, MapView, viewOfRectangle, wholeRectangle } from "./map.js";
import { drawLabel, MARK_BLACK, spreadApart } from "./marks.js";
import { fractionViews } from "./views.js";

// Few scenes have these colours.
const GROUP_MARK_COLOUR = "#ff3df0";
const BRUSHED_MARK_COLOUR = "#ffee00";

// In screen pixels.
const GROUP_PICTURE_WIDTH = 200;
const GROUP_PICTURE_HEIGHT = 170;
const GROUP_LABEL_SPACING = 32;

/** The scene in colour, with the chosen group and the pixels that the reader points at in the scatter plot. */
export class GroupMap {
  constructor() {
    const views = fractionViews();
    const { colourAt } = views.find((view) => view.key === "scene") ?? views[0];
    this.image = element("canvas", { width: grid.cols, height: grid.rows });
    paintPixels(this.image, colourAt);

    this.group = null;
    this.brushed = [];
    this.mapView = new MapView("group-", () => ({ image: this.image, showsScene: false, showChosenLayer() {} }));
    this.mapView.overlays.push((context) => this.drawOverlay(context));
  }

  /** Mark a group and some samples. Without a group, each group's number stands at one of its pixels. */
  show(group, brushed) {
    this.group = group;
    this.brushed = brushed;
    this.mapView.draw();
  }

  /** Draw the marks on the map. */
  drawOverlay(context) {
    const pointOf = (pixel) => this.mapView.screenPointOf(pixel);
    const ringRadius = Math.max(4, 0.75 * this.mapView.zoom);
    if (this.group) {
      drawGroupDots(context, samplesLike(this.group).map(pointOf), GROUP_MARK_COLOUR, 2);
      drawGroupRings(context, this.group.pixels.map(pointOf), ringRadius);
    } else {
      const points = spreadApart(
        groups.map((group) => group.pixels.map(pointOf)),
        GROUP_LABEL_SPACING,
      );
      drawGroupRings(context, points, ringRadius);
      for (const [index, point] of points.entries()) drawLabel(context, point, `${groups[index].number}`);
    }
    drawGroupDots(context, this.brushed.map(pointOf), BRUSHED_MARK_COLOUR, 4);
  }

  /** Make a small picture of the whole scene, with a group's pixels on it. */
  pictureOf(group) {
    const width = GROUP_PICTURE_WIDTH;
    const height = GROUP_PICTURE_HEIGHT;
    const canvas = element("canvas", { width: 2 * width, height: 2 * height, role: "img" });
    canvas.ariaLabel = `Where group ${group.number} lies`;
    const context = canvas.getContext("2d");
    const screenToDevice = new DOMMatrix().scale(2);
    const view = viewOfRectangle(wholeRectangle(), 0, width, height);
    drawImageInView(context, this.image, view, screenToDevice);

    context.setTransform(screenToDevice);
    const pointOf = ({ row, col }) => view.transformPoint({ x: col + 0.5, y: row + 0.5 });
    drawGroupDots(context, samplesLike(group).map(pointOf), GROUP_MARK_COLOUR, 1);
    drawGroupRings(context, group.pixels.map(pointOf), 2.5);
    return canvas;
  }
}

/** Return the sampled pixels that are more like a group than like any other. */
function samplesLike(group) {
  return groupSamples.filter((sample) => sample.group === group);
}

/** Draw a small square at each of some points. */
function drawGroupDots(context, points, colour, side) {
  context.fillStyle = colour;
  for (const { x, y } of points) context.fillRect(x - side / 2, y - side / 2, side, side);
}

/** Draw a ring around each of some points. Unlike a dot, a ring leaves the pixel in view. */
function drawGroupRings(context, points, radius) {
  const path = new Path2D();
  for (const { x, y } of points) {
    path.moveTo(x + radius, y);
    path.arc(x, y, radius, 0, 2 * Math.PI);
  }
  const lineWidth = Math.min(radius / 2.5, 2);
  context.strokeStyle = MARK_BLACK;
  context.lineWidth = 2 * lineWidth;
  context.stroke(path);
  context.strokeStyle = GROUP_MARK_COLOUR;
  context.lineWidth = lineWidth;
  context.stroke(path);
}
