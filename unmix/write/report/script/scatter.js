// Plots two principal components of the sampled pixels, with the groups and the endmembers among them.

import { payload } from "./data.js";
import { byId, clamp } from "./dom.js";
import { ARROW_DIRECTIONS, distanceBetween, eventPoint } from "./gestures.js";
import { groupColours, groupSamples, groups, leastBy } from "./group_data.js";
import { drawLabel, MARK_BLACK, spreadApart } from "./marks.js";

// In screen pixels.
const SCATTER_MARGIN = 28;
const BRUSH_RADIUS = 10;
const GROUP_RADIUS = 9;
const DIAMOND_RADIUS = 17;

const FAR_SHARE = 0.002; // of the samples at each end of an axis, which must not squeeze the others together
const SCATTER_GREY = "#555555";

/** The scatter plot. A brush follows the pointer or the arrow keys. */
export class ScatterPlot {
  /** `onBrush` is called with the samples under the brush and any endmember there, and `onChoose` with a group. */
  constructor({ onBrush, onChoose }) {
    this.canvas = byId("scatter");
    this.onBrush = onBrush;
    this.onChoose = onChoose;
    /** The chosen group, and the sample that the reader points at on the map. */
    this.group = null;
    this.sample = null;
    this.brush = null;
    this.chooseAxes();

    this.canvas.addEventListener("pointermove", (event) => this.moveBrush(eventPoint(event)));
    this.canvas.addEventListener("pointerleave", () => this.moveBrush(null));
    this.canvas.addEventListener("blur", () => this.moveBrush(null));
    this.canvas.addEventListener("click", (event) => this.chooseAt(eventPoint(event)));
    this.canvas.addEventListener("keydown", (event) => this.keyPressed(event));
    byId("scatter-axes").addEventListener("change", () => this.chooseAxes());
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  /** Plot the two components that the menu names. */
  chooseAxes() {
    this.axes = byId("scatter-axes").value.split(",").map(Number);
    this.ranges = this.axes.map(scatterRange);
    this.draw();
  }

  /** Set off a group, and ring a sample. Either may be null. */
  show(group, sample) {
    this.group = group;
    this.sample = sample;
    this.draw();
  }

  /** Return the point of the screen for anything that has components. A point beyond the axes lies at their edge. */
  pointOf({ components }) {
    const [across, up] = this.axes.map((axis, index) => {
      const [low, high] = this.ranges[index];
      return high > low ? clamp((components[axis] - low) / (high - low), -0.02, 1.02) : 0.5;
    });
    return {
      x: SCATTER_MARGIN + across * (this.width - 2 * SCATTER_MARGIN),
      y: this.height - SCATTER_MARGIN - up * (this.height - 2 * SCATTER_MARGIN),
    };
  }

  /** Put the brush on a point of the screen, or take it away, and report what lies under it. */
  moveBrush(point) {
    this.brush = point;
    const isNear = (item, radius) => point && distanceBetween(this.pointOf(item), point) <= radius;
    const samples = groupSamples.filter((sample) => isNear(sample, BRUSH_RADIUS));
    const endmember = payload.groups.endmembers.find((candidate) => isNear(candidate, DIAMOND_RADIUS));
    this.onBrush(samples, endmember);
  }

  /** Choose the group whose circle is at a point, or else the group of the nearest sample. */
  chooseAt(point) {
    const circle = this.circles.findIndex((centre) => distanceBetween(centre, point) <= GROUP_RADIUS + 1);
    if (circle >= 0) {
      this.onChoose(groups[circle]);
      return;
    }
    this.onChoose(leastBy(groupSamples, (sample) => distanceBetween(this.pointOf(sample), point)).group);
    this.moveBrush(point); // a finger has not moved the brush there
  }

  /** Handle the arrows and Enter. The brush begins on the chosen group, or else on the first. */
  keyPressed(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const brush = this.brush ?? this.circles[(this.group?.number ?? 1) - 1];
    if (event.key in ARROW_DIRECTIONS) {
      const { x, y } = ARROW_DIRECTIONS[event.key];
      const step = BRUSH_RADIUS * (event.shiftKey ? 5 : 1);
      this.moveBrush({ x: clamp(brush.x + x * step, 0, this.width), y: clamp(brush.y + y * step, 0, this.height) });
    } else if (event.key === "Enter") {
      this.chooseAt(brush);
    } else {
      return;
    }
    event.preventDefault();
  }

  /** Draw the samples, the endmembers, the groups, and the rings of the brush and of the map's pixel. */
  draw() {
    this.width = this.canvas.clientWidth;
    this.height = this.canvas.clientHeight;
    // Setting the size also clears the canvas.
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);

    const colours = groupColours();
    this.drawSamples(context, colours);
    this.drawAxisNames(context);
    for (const endmember of payload.groups.endmembers) drawDiamond(context, this.pointOf(endmember), endmember.colour);
    const candidates = groups.map((group) => this.placesForCircle(group));
    this.circles = spreadApart(candidates, 2 * GROUP_RADIUS + 2);
    for (const [index, group] of groups.entries()) drawLeader(context, this.pointOf(group), this.circles[index]);
    for (const [index, group] of groups.entries()) this.drawGroup(context, group, this.circles[index], colours[index]);
    if (this.brush) drawScatterRing(context, this.brush, BRUSH_RADIUS);
    if (this.sample) {
      drawScatterRing(context, this.pointOf(this.sample), 5);
      drawLabel(context, this.pointOf(this.sample), "this pixel");
    }
  }

  /** Return where a group's circle may lie: on the group, or else on a spiral around it that stays on the canvas. */
  placesForCircle(group) {
    const { x, y } = this.pointOf(group);
    return Array.from({ length: 150 }, (_, step) => ({
      x: clamp(x + 0.6 * step * Math.cos(step), GROUP_RADIUS, this.width - GROUP_RADIUS),
      y: clamp(y + 0.6 * step * Math.sin(step), GROUP_RADIUS, this.height - GROUP_RADIUS),
    }));
  }

  /** Draw a dot for each sample, in its group's colour. While a group is chosen, the other samples are pale. */
  drawSamples(context, colours) {
    for (const sample of groupSamples) {
      const { x, y } = this.pointOf(sample);
      context.globalAlpha = this.group && sample.group !== this.group ? 0.2 : 0.8;
      context.fillStyle = colours[sample.group.number - 1];
      context.fillRect(x - 1, y - 1, 2, 2);
    }
    context.globalAlpha = 1;
  }

  /** Name the axes. Their numbers would mean nothing to the reader. */
  drawAxisNames(context) {
    context.font = "12px sans-serif";
    context.fillStyle = SCATTER_GREY;
    context.fillText(`↑ Component ${this.axes[1] + 1}`, 4, 13);
    const name = `Component ${this.axes[0] + 1} →`;
    context.fillText(name, this.width - context.measureText(name).width - 4, this.height - 4);
  }

  /** Draw a group as a circle with its number. The chosen group's circle is black. */
  drawGroup(context, group, { x, y }, colour) {
    const isChosen = group === this.group;
    context.beginPath();
    context.arc(x, y, GROUP_RADIUS, 0, 2 * Math.PI);
    context.fillStyle = isChosen ? MARK_BLACK : "#ffffff";
    context.strokeStyle = colour;
    context.lineWidth = 2;
    context.fill();
    context.stroke();

    const number = `${group.number}`;
    context.font = "bold 11px sans-serif";
    context.fillStyle = isChosen ? "#ffffff" : MARK_BLACK;
    context.fillText(number, x - context.measureText(number).width / 2, y + 4);
  }
}

/** Return the ends of a component's axis. They take in the groups, the endmembers and nearly all samples. */
function scatterRange(axis) {
  const values = Float64Array.from(groupSamples, (sample) => sample.components[axis]).sort();
  const farCount = Math.floor(FAR_SHARE * values.length);
  const marks = [...groups, ...payload.groups.endmembers].map((mark) => mark.components[axis]);
  return [Math.min(values[farCount], ...marks), Math.max(values.at(-1 - farCount), ...marks)];
}

/** Draw an endmember's diamond. It is large enough to show behind the circle of its group. */
function drawDiamond(context, { x, y }, colour) {
  context.beginPath();
  context.moveTo(x - DIAMOND_RADIUS, y);
  context.lineTo(x, y - DIAMOND_RADIUS);
  context.lineTo(x + DIAMOND_RADIUS, y);
  context.lineTo(x, y + DIAMOND_RADIUS);
  context.fillStyle = colour;
  context.fill();
}

/** Draw a line from a group's place to its circle, which has moved aside if another circle was there. */
function drawLeader(context, place, centre) {
  context.beginPath();
  context.moveTo(place.x, place.y);
  context.lineTo(centre.x, centre.y);
  context.strokeStyle = MARK_BLACK;
  context.lineWidth = 1;
  context.stroke();
}

/** Draw a black ring. */
function drawScatterRing(context, { x, y }, radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.strokeStyle = MARK_BLACK;
  context.lineWidth = 2;
  context.stroke();
}
