// Keeps the pixels that the reader picks and names, and saves them as the table that --endmembers and --known take.

import { isSamePixel, payload } from "./data.js";
import { byId, element } from "./dom.js";
import { nameOf } from "./pixel.js";
import { asCsvCell, commandsWithFile, downloadCsv, loadList, storeList } from "./saving.js";

const PICKS_FILE = "picks.csv";

/** Show the picks of an earlier visit, and begin to handle the buttons that add and save picks. */
export function startPicks(map) {
  byId("pick").addEventListener("submit", (event) => {
    event.preventDefault();
    pickChosenPixel(map);
  });
  byId("pick-save").addEventListener("click", () => downloadPicks(map.picks));
  map.picks = loadList("picks");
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
  storeList("picks", picks);
  showPicks(map);
}

/** Show the picks in their table and on the map, with the commands that use them. */
function showPicks(map) {
  const materials = [...new Set(map.picks.map((pick) => pick.name))];
  byId("picks").replaceChildren(...map.picks.map((pick) => pickRow(map, pick)));
  byId("pick-names").replaceChildren(...materials.map((name) => element("option", { value: name })));
  byId("picked").hidden = map.picks.length === 0;
  byId("next").replaceChildren(...commandsWithFile(PICKS_FILE, materials.length, payload.next.picked));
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

/** Have the browser save the picks as a table. */
function downloadPicks(picks) {
  const rows = picks.map(({ name, row, col }) => `${asCsvCell(name)},${row},${col}`);
  downloadCsv(PICKS_FILE, ["class,row,col", ...rows]);
}
