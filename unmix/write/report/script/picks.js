// Keeps the pixels that the reader picks and names, and saves them as the table that --endmembers and --known take.

import { isSamePixel, payload } from "./data.js";
import { byId, element } from "./dom.js";
import { nameOf } from "./pixel.js";

const BYTE_ORDER_MARK = "\ufeff"; // tells Excel that the file is UTF-8

/** Show the picks of an earlier visit, and begin to handle the buttons that add and save picks. */
export function startPicks(map) {
  byId("pick").addEventListener("submit", (event) => {
    event.preventDefault();
    pickChosenPixel(map);
  });
  byId("pick-save").addEventListener("click", () => downloadPicks(map.picks));
  map.picks = loadPicks();
  showPicks(map);
}

/** Pick the chosen pixel under the name that was typed. This replaces any earlier pick of the same pixel. */
function pickChosenPixel(map) {
  const name = byId("pick-name").value.trim();
  if (!name) return;
  const { row, col } = map.chosen;
  const otherPicks = map.picks.filter((pick) => !isSamePixel(pick, map.chosen));
  setPicks(map, [...otherPicks, { name, row, col }]);
}

/** Replace the picks: on the page, and in the browser's storage. */
function setPicks(map, picks) {
  map.picks = picks;
  storePicks(picks);
  showPicks(map);
}

/** Show the picks in their table and on the map, with the commands that use them. */
function showPicks(map) {
  const materials = [...new Set(map.picks.map((pick) => pick.name))];
  byId("picks").replaceChildren(...map.picks.map((pick) => pickRow(map, pick)));
  byId("pick-names").replaceChildren(...materials.map((name) => element("option", { value: name })));
  byId("picked").hidden = map.picks.length === 0;

  const commands = byId("next");
  commands.replaceChildren();
  if (materials.length > 1) {
    commands.append(...commandWithPicks("If these are all the materials:", "--endmembers", payload.next.picked));
  }
  commands.append(...commandWithPicks("To keep these materials, and find the others:", "--known", payload.next.known));
  map.draw();
}

/** Make a pick's row, with a button that removes the pick. */
function pickRow(map, pick) {
  const remove = () => {
    const otherPicks = map.picks.filter((candidate) => candidate !== pick);
    setPicks(map, otherPicks);
  };
  const cells = [pick.name, nameOf(pick), element("button", { onclick: remove }, "Remove")];
  return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
}

/** Make a paragraph that gives a command's purpose, and the command that passes picks.csv to an option. */
function commandWithPicks(purpose, option, outputFolder) {
  const { cube, options } = payload.next;
  const words = ["unmix", cube, option, "picks.csv", options, "-o", outputFolder, "--overwrite"];
  return [element("p", { className: "note" }, purpose), element("pre", {}, words.filter(Boolean).join(" "))];
}

/** Return the key under which the browser keeps the picks. They belong to this page and its cube. */
function storageKey() {
  return `unmix picks ${location.pathname} ${payload.next.cube} ${payload.next.options}`;
}

/** Keep the picks for the next time that the page is loaded. */
function storePicks(picks) {
  try {
    localStorage.setItem(storageKey(), JSON.stringify(picks));
  } catch {
    // Not every browser lets a local page store anything. The picks then last until the page is closed.
  }
}

/** Return the stored picks, or none if the browser has none or forbids storage. */
function loadPicks() {
  try {
    return JSON.parse(localStorage.getItem(storageKey())) ?? [];
  } catch {
    return [];
  }
}

/** Have the browser save the picks as picks.csv. */
function downloadPicks(picks) {
  const rows = picks.map(({ name, row, col }) => `${asCsvCell(name)},${row},${col}`);
  const lines = ["class,row,col", ...rows];
  const file = new Blob([`${BYTE_ORDER_MARK}${lines.join("\n")}\n`], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: "picks.csv" }).click();
}

/** Quote a name. An apostrophe keeps a spreadsheet from running it as a formula, and unmix takes that off again. */
function asCsvCell(name) {
  const looksLikeFormula = /^[=+\-@]/.test(name);
  const text = looksLikeFormula ? `'${name}` : name;
  return `"${text.replaceAll('"', '""')}"`;
}
