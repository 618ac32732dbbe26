// Starts what every page has, whatever its kind of result. packing.py puts this module first.

import { element } from "./dom.js";

document.documentElement.classList.add("has-script");
for (const frame of document.querySelectorAll(".scrolls")) markIfWide(frame);

/** Put a sign above a table that scrolls sideways, for as long as the table has more columns than are in view. */
function markIfWide(frame) {
  const sign = element("p", { className: "note more-columns interactive" }, "Scroll the table for more columns →");
  frame.before(sign);
  const observer = new ResizeObserver(() => {
    sign.hidden = frame.scrollWidth <= frame.clientWidth + 1;
  });
  observer.observe(frame);
  observer.observe(frame.querySelector("table"));
}
