// Pixels that the reader picks and names, saved as the table that --endmembers and --known take.

import { content } from "./data.js";
import { byId, element } from "./dom.js";
import { nameOf } from "./pixel.js";

/** The apostrophe keeps a spreadsheet from running a name as a formula, and unmix takes it off again. */
function asCell(name) {
  const text = /^[=+\-@]/.test(name) ? `'${name}` : name;
  return `"${text.replaceAll('"', '""')}"`;
}

function nextCommands(materials) {
  const { cube, options, picked, known } = content.next;
  const command = (purpose, option, folder) => {
    const words = ["unmix", cube, option, "picks.csv", options, "-o", folder, "--overwrite"];
    return [element("p", { className: "aside" }, purpose), element("pre", {}, words.filter(Boolean).join(" "))];
  };
  const all = materials > 1 ? command("If these are all the materials:", "--endmembers", picked) : [];
  return [...all, ...command("To keep these, and find the other materials:", "--known", known)];
}

/** Picks outlive a reload, where the browser lets a page store them. They belong to this page and its cube. */
function stored(picks) {
  const key = `unmix picks ${location.pathname} ${content.next.cube} ${content.next.options}`;
  try {
    if (picks) localStorage.setItem(key, JSON.stringify(picks));
    return JSON.parse(localStorage.getItem(key)) ?? [];
  } catch {
    return [];
  }
}

function save(picks) {
  const lines = ["class,row,col", ...picks.map(({ name, row, col }) => `${asCell(name)},${row},${col}`)];
  // The first character tells Excel that it is UTF-8.
  const href = URL.createObjectURL(new Blob([`\ufeff${lines.join("\n")}\n`], { type: "text/csv" }));
  element("a", { href, download: "picks.csv" }).click();
}

function listPicks(map) {
  const { picks } = map;
  const materials = [...new Set(picks.map(({ name }) => name))];
  const rows = picks.map((pick, index) => {
    const remove = () => {
      picks.splice(index, 1);
      stored(picks);
      listPicks(map);
    };
    const cells = [pick.name, nameOf(pick), element("button", { onclick: remove }, "Remove")];
    return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  });
  byId("picks").replaceChildren(...rows);
  byId("pick-names").replaceChildren(...materials.map((value) => element("option", { value })));
  byId("picked").hidden = !picks.length;
  byId("next").replaceChildren(...nextCommands(materials.length));
  map.draw();
}

export function startPicks(map) {
  byId("pick").addEventListener("submit", (event) => {
    event.preventDefault();
    const name = byId("pick-name").value.trim();
    if (!name) return;
    const { row, col } = map.chosen;
    map.picks = [...map.picks.filter((pick) => pick.row !== row || pick.col !== col), { name, row, col }];
    stored(map.picks);
    listPicks(map);
  });
  byId("pick-save").addEventListener("click", () => save(map.picks));
  map.picks = stored();
  listPicks(map);
}
