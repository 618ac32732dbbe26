// Tells the reader of a narrow screen that a table has more columns than are in view.

import { element } from "./dom.js";

/** Put a sign above each table that scrolls sideways, for as long as the table is too wide. */
export function markWideTables() {
  for (const frame of document.querySelectorAll(".scrolls")) {
    const sign = element("p", { className: "note more-columns interactive" }, "Scroll the table for more columns →");
    frame.before(sign);
    const observer = new ResizeObserver(() => {
      sign.hidden = frame.scrollWidth <= frame.clientWidth + 1;
    });
    observer.observe(frame);
    observer.observe(frame.querySelector("table"));
  }
}
