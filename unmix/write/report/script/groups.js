// Lets the reader name groups of similar pixels, and save them as the table that --endmembers takes.
// Only the page of a blind run on an image has this module.

import { drawChart } from "./chart.js";
import { grid, isSamePixel, payload, rectangleOf, whyLeftOut } from "./data.js";
import { byId, element, scrollToShow, swatch } from "./dom.js";
import { MapGestures } from "./gestures.js";
import { groupColours, groupSampleNear, groupSpectra, groups, groupsByMaterial } from "./group_data.js";
import { GroupMap } from "./group_map.js";
import { nameOf } from "./pixel.js";
import { asCsvCell, commandsWithFile, downloadCsv, loadList, storeList } from "./saving.js";
import { ScatterPlot } from "./scatter.js";

const NAMED_GROUPS_FILE = "groups_named.csv";
// Another run in the same folder has other groups, which must not get these names.
const GROUPS_SUBJECT = `groups ${payload.groups.digest}`;
const GROUPS_ADVICE = "Point at the map or the scatter plot to find the same pixels in both. A click chooses a group.";

/** The section as a whole. It keeps the list, the map and the scatter plot on the same group. */
class GroupSection {
  constructor() {
    this.chosen = null;
    this.map = new GroupMap();
    this.scatter = new ScatterPlot({
      onBrush: (samples, endmember) => this.showBrushed(samples, endmember),
      onChoose: (group) => this.chooseAndReveal(group),
    });
    new MapGestures(this.map.mapView, {
      onPoint: (pixel) => this.showPixel(pixel),
      onChoose: (pixel) => this.choosePixel(pixel),
    }).listen();
    this.map.mapView.canvas.addEventListener("pointerleave", (event) => this.leaveMap(event));

    const storedNames = loadList(GROUPS_SUBJECT);
    for (const [index, group] of groups.entries()) group.name = storedNames[index] ?? "";
    const spectra = groupSpectra();
    this.cards = groups.map((group, index) => this.makeCard(group, spectra[index], spectra.at(-1)));
    byId("group-list").append(...this.cards);

    byId("group-all").addEventListener("click", () => this.choose(null));
    byId("group-go").addEventListener("click", () => this.focusOnName(this.chosen));
    byId("group-save").addEventListener("click", downloadGroups);
    this.showNames();
    this.choose(null);
  }

  /** Make a group's entry in the list: the field for its name, its facts, its place and its spectrum. */
  makeCard(group, spectrum, average) {
    const input = element("input", { type: "text", id: `group-name-${group.number}`, value: group.name });
    input.placeholder = "Name";
    input.autocomplete = "off";
    input.setAttribute("list", "group-names");
    input.addEventListener("input", () => this.rename(group, input.value));
    input.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.isComposing) this.focusOnName(groups[group.number]);
    });
    const label = element("label", { htmlFor: input.id }, swatch(group.colour), `Group ${group.number}`);
    const zoom = element("button", { onclick: () => this.zoomToNextPixel(group) }, "Zoom");
    zoom.ariaLabel = `Zoom to group ${group.number}`;

    const chart = element("div", { className: "chart" });
    const lines = [
      { y: average, colour: "#999999", width: 1 },
      { y: spectrum, width: 2 },
    ];
    const { x } = payload.groups.spectra;
    drawChart(chart, { x, lines, xLabel: payload.charts.axis, yLabel: "Value", height: 170, fromZero: true });

    const card = element(
      "li",
      { onclick: () => this.choose(group) },
      element("div", { className: "controls" }, label, input, zoom),
      element("div", { className: "note" }, ...describeGroup(group)),
      element("div", { className: "group-pictures" }, this.map.pictureOf(group), chart),
    );
    card.addEventListener("focusin", () => this.choose(group));
    return card;
  }

  /** Set off a group everywhere, or none. */
  choose(group) {
    this.chosen = group;
    for (const [index, card] of this.cards.entries()) card.ariaCurrent = String(groups[index] === group);
    byId("group-go").hidden = !group;
    let status = GROUPS_ADVICE;
    if (group) {
      byId("group-go").textContent = `Name group ${group.number}`;
      status = `On the map, rings mark the pixels of group ${group.number}, and dots mark others like them.`;
    }
    this.showInBoth(status, { brushed: [], sample: null });
  }

  /** Choose a group from the map or the scatter plot, and scroll the list to it. The page itself stays still. */
  chooseAndReveal(group) {
    this.choose(group);
    byId("group-list").scrollTop = this.cards[group.number - 1].offsetTop;
  }

  /** Choose the group of a pixel that was clicked on the map. */
  choosePixel(pixel) {
    if (!whyLeftOut(pixel)) this.chooseAndReveal(groupSampleNear(pixel).group);
    this.showPixel(pixel);
  }

  /** Forget the pixel under a mouse that leaves the map. A finger leaves after every tap, so its pixel stays. */
  leaveMap(event) {
    if (event.pointerType === "touch") return;
    this.map.mapView.cursor = null;
    this.choose(this.chosen);
  }

  /** Show where a pixel of the map lies in the scatter plot. The plot holds only a sample of the pixels. */
  showPixel(pixel) {
    const reason = whyLeftOut(pixel);
    if (reason) {
      this.showInBoth(`The pixel at ${nameOf(pixel)} was left out: ${reason}.`, { brushed: [], sample: null });
      return;
    }
    const sample = groupSampleNear(pixel);
    const subject = isSamePixel(sample, pixel) ? "The pixel at" : "The nearest plotted pixel, in yellow at";
    const status = `${subject} ${nameOf(sample)} is most like group ${sample.group.number}.`;
    this.showInBoth(status, { brushed: [sample], sample });
  }

  /** Show on the map the samples under the scatter plot's brush. */
  showBrushed(samples, endmember) {
    if (!samples.length && !endmember) {
      this.choose(this.chosen);
      return;
    }
    let status = `Plotted pixels in the ring: ${samples.length}. They are yellow on the map.`;
    if (endmember) status += ` The diamond is ${endmember.name}.`;
    this.showInBoth(status, { brushed: samples, sample: null });
  }

  /** Draw the map and the scatter plot, with a sentence between them. */
  showInBoth(status, { brushed, sample }) {
    if (byId("group-status").textContent !== status) byId("group-status").textContent = status;
    this.map.show(this.chosen, brushed);
    this.scatter.show(this.chosen, sample);
  }

  /** Zoom the map to a group's most typical pixel, and on each further call to its next one. */
  zoomToNextPixel(group) {
    group.zoomCount = (group.zoomCount ?? 0) + 1;
    const pixel = group.pixels[(group.zoomCount - 1) % group.pixels.length];
    this.map.mapView.showRectangle(rectangleOf(pixel), 12 * grid.step);
    scrollToShow(this.map.mapView.canvas);
  }

  /** Put the cursor in a group's field, or on the button that saves if there is no such group. */
  focusOnName(group) {
    if (!group) {
      byId("group-save").focus();
      return;
    }
    scrollToShow(this.cards[group.number - 1]);
    byId(`group-name-${group.number}`).focus();
  }

  /** Give a group the name that was typed, and keep it for the next visit. */
  rename(group, text) {
    group.name = text.trim().replace(/\s+/g, " ");
    const names = groups.map(({ name }) => name);
    storeList(GROUPS_SUBJECT, names);
    this.showNames();
    this.scatter.draw();
  }

  /** Show the materials so far: in the groups' colours, as suggestions, in the summary and in the commands. */
  showNames() {
    const materials = groupsByMaterial();
    for (const [index, colour] of groupColours().entries()) {
      this.cards[index].querySelector(".swatch").style.background = colour;
    }
    const typedNames = materials.map(([first]) => first.name);
    const suggestions = new Set([...typedNames, ...groups.map((group) => group.hint).filter(Boolean)]);
    byId("group-names").replaceChildren(...[...suggestions].map((value) => element("option", { value })));

    byId("group-summary").textContent = describeNamedGroups(materials);
    byId("group-save").disabled = materials.length === 0;
    byId("group-next").hidden = materials.length === 0;
    byId("group-next").replaceChildren(...commandsWithFile(NAMED_GROUPS_FILE, materials.length, payload.next.named));
  }
}

/** Return the parts of the line that gives a group's hint, how common it is, and any endmember that it stands for. */
function describeGroup({ hint, share, endmember }) {
  const parts = [`${share} of the pixels are like it.`];
  if (hint) parts.unshift(element("strong", {}, `${hint}?`), " ");
  if (endmember) parts.push(` Purest pixels of ${endmember}.`);
  return parts;
}

/** Say which groups each material has. */
function describeNamedGroups(materials) {
  if (!materials.length) return "No group has a name yet.";
  const parts = materials.map((members) => `${members[0].name} (${members.map(({ number }) => number).join(", ")})`);
  return `Your materials, with their groups: ${parts.join("; ")}.`;
}

/** Have the browser save the run's table of groups, with the names as its classes. */
function downloadGroups() {
  const rows = groups.flatMap(({ number, pixels, name }) =>
    pixels.map(({ row, col }) => `${number},${row},${col},${name && asCsvCell(name)}`),
  );
  downloadCsv(NAMED_GROUPS_FILE, ["group,row,col,class", ...rows]);
}

new GroupSection();
