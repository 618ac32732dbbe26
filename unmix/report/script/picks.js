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
  const { cube, options } = content.next ?? { cube: "CUBE", options: "" };
  const command = (option, folder) => ["unmix", cube, option, "picks.csv", options, "-o", folder].filter(Boolean);
  const known = ["# Keep these, and find the other materials:", command("--known", "known").join(" ")];
  const all = ["# If these are all the materials:", command("--endmembers", "picked").join(" ")];
  return [...(materials > 1 ? all : []), ...known].join("\n");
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
      listPicks(map);
    };
    const cells = [pick.name, nameOf(pick), element("button", { onclick: remove }, "Remove")];
    return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  });
  byId("picks").replaceChildren(...rows);
  byId("pick-names").replaceChildren(...materials.map((value) => element("option", { value })));
  byId("pick-save").disabled = !picks.length;
  Object.assign(byId("next"), { hidden: !picks.length, textContent: nextCommands(materials.length) });
  map.draw();
}

export function startPicks(map) {
  byId("pick").addEventListener("submit", (event) => {
    event.preventDefault();
    const name = byId("pick-name").value.trim();
    if (!name) return;
    const { row, col } = map.chosen;
    map.picks = [...map.picks.filter((pick) => pick.row !== row || pick.col !== col), { name, row, col }];
    listPicks(map);
  });
  byId("pick-save").addEventListener("click", () => save(map.picks));
}
