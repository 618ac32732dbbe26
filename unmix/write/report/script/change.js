// Makes the page of a change interactive. Its values are packed by series/pages/change_page.py, and its changes are in points.

import { formatDay, timeOfYear } from "./calendar.js";
import { showCourse } from "./course.js";
import { layerIndexOf, payload, unpackLayer, whyLeftOut } from "./data.js";
import { element, formatPercent, swatch } from "./dom.js";
import { Viewer } from "./viewer.js";
import { categoryView, codeReader, leftOutViews } from "./views.js";

const UNCHANGED = 0; // among the outcomes

const changes = payload.changes.map((change) => ({
  ...change,
  points: unpackLayer(change.points),
  outcomeAt: codeReader(change.outcomes),
  sides: change.sides?.map(unpackLayer),
}));
/** Only a series has the start, the duration and the recovery of each change. */
const timing = payload.timing && {
  start: unpackLayer(payload.timing.start),
  duration: unpackLayer(payload.timing.duration),
  recovery: unpackLayer(payload.timing.recovery),
};

new Viewer({ views: changeViews(), describe: describeChange, onChoose: showDisturbance });

/** Return the views of each material's change, of its timing, and of the pixels that were not compared. */
function changeViews() {
  const mostChangedFirst = [...changes].sort((first, second) => second.share - first.share);
  return [
    ...mostChangedFirst.map(beyondNoiseView),
    ...mostChangedFirst.map(outcomeView),
    ...timingViews(),
    ...mostChangedFirst.map(({ name, points }) => ({
      name: `${name}: every difference`,
      group: "With the noise",
      layer: points,
    })),
    ...leftOutViews(),
  ];
}

/** Make the view of a material's change in points, with zero wherever that is within the noise. */
function beyondNoiseView({ name, points, outcomeAt, hasSeasonal }) {
  const at = (index) => (outcomeAt(index) === UNCHANGED ? 0 : points.at(index));
  let note = "A change within the noise is drawn as 0.";
  if (hasSeasonal)
    note += ` This map includes change that may be seasonal, which "${name}: lost or gained" sets apart.`;
  return { name: `${name}: change`, group: "Change, in points", note, layer: { ...points, at } };
}

/** Make the view of where a material was lost or gained, and where that may be seasonal. */
function outcomeView({ name, outcomeAt, legend }) {
  return categoryView({ name: `${name}: lost or gained`, group: "Lost or gained" }, outcomeAt, legend);
}

/** Return the views of when each change started, how long it took, and how much of it is undone. */
function timingViews() {
  if (!timing) return [];
  const group = "When";
  const { years, yearLegend } = payload.timing;
  return [
    categoryView({ name: "The year of the start", group }, codeReader(years), yearLegend),
    { name: timing.duration.name, group, layer: timing.duration },
    { name: timing.recovery.name, group, layer: timing.recovery },
  ];
}

/** Return the panel's content: each material's change and, in a series, its timing. */
function describeChange(pixel) {
  const reason = whyLeftOut(pixel);
  if (reason) return [element("p", {}, `This pixel was left out: ${reason}.`)];
  const index = layerIndexOf(pixel);
  const rows = changes.map((change) => changeRow(change, index));
  return [element("table", {}, ...rows), ...describeTiming(index)];
}

/** Make a material's row: its change, any fractions before and after, and what the change counts as. */
function changeRow({ name, colour, points, outcomeAt, sides }, index) {
  const rounded = Number(points.at(index).toFixed(1));
  const size = `${rounded > 0 ? "+" : ""}${rounded.toFixed(1)} points`;
  const fromTo = sides?.map((side) => formatPercent(side.at(index))).join(" → ");
  const remark = [fromTo, payload.outcomes[outcomeAt(index)]].filter(Boolean).join(", ");
  return element(
    "tr",
    {},
    element("td", {}, swatch(colour), name),
    element("td", { className: "number" }, size),
    element("td", {}, remark),
  );
}

/** Return a paragraph on the start, the duration and the recovery of a pixel's change, if it has one. */
function describeTiming(index) {
  const period = periodOfChange(index);
  if (!period) return [];
  const [start, end] = period.map(formatDay);
  const pace = start === end ? "was sudden" : `took ${timing.duration.at(index).toFixed(1)} months`;
  const recovery = `${timing.recovery.at(index).toFixed(0)}% of it has recovered since.`;
  return [element("p", { id: "timing" }, `The change started about ${start}, and ${pace}. ${recovery}`)];
}

/** Return the times at which a pixel's change started and reached its full size, or undefined. */
function periodOfChange(index) {
  const start = timing?.start.at(index);
  if (!Number.isFinite(start)) return undefined;
  return [timeOfYear(start), timeOfYear(start + timing.duration.at(index) / 12)];
}

/** Show a pixel's course through a series, with its change highlighted. */
function showDisturbance(pixel) {
  const period = periodOfChange(layerIndexOf(pixel));
  showCourse(pixel, period, period ? "The blue band marks the change, from its start to its full size." : "");
}
