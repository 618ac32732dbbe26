// Unpacks the groups and the sampled pixels that report/groups.py packed.
//
// A group has its `number`, `colour`, `pixels` and `components`, and the `name` that the reader has typed. A sample is
// a pixel that also has `components`, and the `group` that it is most like.

import { payload, unpackArray, unpackLayer } from "./data.js";

export const groups = payload.groups.list.map(unpackGroup);
export const groupSamples = unpackGroupSamples();

/** Give a packed group its pixels as { row, col }, and an empty name. */
function unpackGroup(packed) {
  return { ...packed, name: "", pixels: packed.pixels.map(([row, col]) => ({ row, col })) };
}

/** Return the sampled pixels. */
function unpackGroupSamples() {
  const places = unpackArray(payload.groups.samplePixels, Int32Array);
  const components = payload.groups.sampleComponents.map(unpackLayer);
  return Array.from(unpackArray(payload.groups.sampleGroups, Uint8Array), (number, index) => ({
    row: places[2 * index],
    col: places[2 * index + 1],
    components: components.map((component) => component.at(index)),
    group: groups[number - 1],
  }));
}

/** Return the lines of the groups' spectra, with null at the gaps. The last line is the scene's average. */
export function groupSpectra() {
  const { x, y } = payload.groups.spectra;
  const values = unpackLayer(y);
  return Array.from({ length: groups.length + 1 }, (_, line) =>
    x.map((_, band) => values.at(line * x.length + band)).map((value) => (Number.isNaN(value) ? null : value)),
  );
}

/** Return the sample nearest to a pixel. The groups' own pixels count too, with the components of their group. */
export function groupSampleNear({ row, col }) {
  const members = groups.flatMap((group) =>
    group.pixels.map((pixel) => ({ ...pixel, components: group.components, group })),
  );
  return leastBy([...members, ...groupSamples], (sample) => Math.hypot(sample.row - row, sample.col - col));
}

/** Return the first of some items that has the least measure. */
export function leastBy(items, measure) {
  const measures = items.map(measure);
  return items[measures.indexOf(Math.min(...measures))];
}

/** Return a list of groups for each name. As unmix does, this ignores capitals, full stops and words such as "none". */
export function groupsByMaterial() {
  const materials = new Map();
  for (const group of groups) {
    const name = group.name.toLowerCase();
    if (payload.groups.noNames.includes(name)) continue;
    const key = name.normalize("NFKC").replace(/^[ .]+|[ .]+$/g, "");
    materials.set(key, [...(materials.get(key) ?? []), group]);
  }
  return [...materials.values()];
}

/** Return each group's colour, by its position. Groups of one name have the colour of the first of them. */
export function groupColours() {
  const colours = groups.map((group) => group.colour);
  for (const members of groupsByMaterial()) {
    for (const group of members) colours[group.number - 1] = members[0].colour;
  }
  return colours;
}
