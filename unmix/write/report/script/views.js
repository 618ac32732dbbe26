// Makes the views that the map's menu offers.
//
// A view has a `name`, and may have a `group` in the menu, a `key` as its option's value, and a `note`. It has either a
// `layer` of values with a ramp of colours, or the function `colourAt` with a `legend` of names and colours.

import { layers, payload, statusCodes, unpackArray } from "./data.js";
import { toRgb } from "./dom.js";

const LAYER_GROUPS = {
  fraction: "Fraction",
  other: "Fit",
  dates: "Dates",
  deviation: "Error bar",
  scatter: "Standard error, from the dates' scatter",
};
// A closed menu does not show the group.
const LAYER_ENDINGS = { deviation: ": error bar", scatter: ": standard error" };

/** Return the views of fractions: the largest material, any picture of the scene, the layers, and what is left out. */
export function fractionViews(dominantAt = codeReader(payload.dominant)) {
  const views = [categoryView({ name: "The largest material", key: "dominant" }, dominantAt, payload.legend)];
  if (payload.picture) views.push(sceneView());
  views.push(...leftOutViews());
  for (const [kind, group] of Object.entries(LAYER_GROUPS)) {
    const layersOfKind = layers.filter((layer) => layer.kind === kind);
    views.push(...layersOfKind.map((layer) => ({ name: layer.name + (LAYER_ENDINGS[kind] ?? ""), group, layer })));
  }
  return views;
}

/** Return the view of why pixels were left out, or none if no pixel was. */
export function leftOutViews() {
  if (!payload.leftOut) return [];
  const labels = { name: "Why pixels were left out", key: "left-out" };
  return [categoryView(labels, (index) => statusCodes[index], payload.leftOut)];
}

/** Make a view of categories. `legend` has a name and a colour under each code that `codeAt` may return. */
export function categoryView(labels, codeAt, legend) {
  const colours = new Map(Object.entries(legend).map(([code, [, colour]]) => [Number(code), toRgb(colour)]));
  return { ...labels, legend: Object.values(legend), colourAt: (index) => colours.get(codeAt(index)) };
}

/** Return a function that gives the code at an index of a packed map of categories. */
export function codeReader(packed) {
  const codes = unpackArray(packed, Uint8Array);
  return (index) => codes[index];
}

/** Make the view that colours each valid pixel as it looks in the scene. */
function sceneView() {
  const picture = unpackArray(payload.picture, Uint8Array);
  return {
    name: "The scene",
    key: "scene",
    note: payload.sources.length ? "Dots mark the endmembers' purest pixels." : "",
    legend: [],
    colourAt: (index) => (statusCodes[index] in payload.reasons ? null : picture.subarray(3 * index, 3 * index + 3)),
  };
}
