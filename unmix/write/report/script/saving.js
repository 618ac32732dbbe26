// Keeps what the reader has typed, saves it as a table, and gives the commands that use the table.

import { payload } from "./data.js";
import { element } from "./dom.js";

const BYTE_ORDER_MARK = "\ufeff"; // tells Excel that the file is UTF-8

/** Return the key under which the browser keeps a subject, such as "picks". It belongs to this page and its cube. */
function storageKey(subject) {
  return `unmix ${subject} ${location.pathname} ${payload.next.cube} ${payload.next.options}`;
}

/** Keep a list for the next time that the page is loaded. */
export function storeList(subject, list) {
  try {
    localStorage.setItem(storageKey(subject), JSON.stringify(list));
  } catch {
    // Not every browser lets a local page store anything. The list then lasts until the page is closed.
  }
}

/** Return a stored list, or an empty one if the browser has none or forbids storage. */
export function loadList(subject) {
  try {
    return JSON.parse(localStorage.getItem(storageKey(subject))) ?? [];
  } catch {
    return [];
  }
}

/** Have the browser save some lines as a CSV file. */
export function downloadCsv(fileName, lines) {
  const file = new Blob([`${BYTE_ORDER_MARK}${lines.join("\n")}\n`], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: fileName }).click();
}

/** Quote a name. An apostrophe keeps a spreadsheet from running it as a formula, and unmix takes that off again. */
export function asCsvCell(name) {
  const looksLikeFormula = /^[=+\-@']/.test(name);
  const text = looksLikeFormula ? `'${name}` : name;
  return `"${text.replaceAll('"', '""')}"`;
}

/** Return the elements that give the commands for a saved file. Unmixing with it alone needs two materials. */
export function commandsWithFile(fileName, materialCount, outputFolder) {
  const elements = [];
  if (materialCount > 1) {
    elements.push(...commandBlock("If these are all the materials:", ["--endmembers", fileName], outputFolder));
  }
  const purpose = "To keep these materials, and find the others:";
  elements.push(...commandBlock(purpose, ["--known", fileName], payload.next.known));
  return elements;
}

/** Make a line that gives a command's purpose and a button that copies it, and then the command. */
function commandBlock(purpose, fileOption, outputFolder) {
  const { cube, options } = payload.next;
  const words = ["unmix", cube, ...fileOption, options, "-o", outputFolder, "--overwrite"];
  const command = element("pre", {}, words.filter(Boolean).join(" "));
  const button = element("button", { onclick: () => copyCommand(command, button) }, "Copy the command");
  return [element("p", { className: "controls note" }, purpose, button), command];
}

/** Copy an element's text. If the browser forbids that, the text stays selected for the reader to copy. */
async function copyCommand(command, button) {
  getSelection().selectAllChildren(command);
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected: now copy it";
  }
}
