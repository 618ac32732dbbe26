// Small helpers for elements and numbers. Text only ever enters the page as text, never as markup.

/** Return the element with this id. */
export function byId(id) {
  return document.getElementById(id);
}

/** Make an element with some properties. Its children are elements or plain text. */
export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  Object.assign(node, properties);
  node.append(...children);
  return node;
}

/** Make a small square of a material's colour. */
export function swatch(colour) {
  const square = element("span", { className: "swatch" });
  square.style.background = colour;
  return square;
}

/** Return the value, or the nearer limit if the value is outside the limits. */
export function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

/** Format a number with so many significant digits, and no needless zeros. */
export function formatNumber(value, digits = 3) {
  return String(Number(value.toPrecision(digits)));
}

/** Round a value down to 1, 2 or 5 times a power of ten. */
export function roundDownToStep(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  if (5 * power <= value) return 5 * power;
  if (2 * power <= value) return 2 * power;
  return power;
}

/** Format a fraction as a percentage. */
export function formatPercent(fraction) {
  return `${(100 * fraction).toFixed(1)}%`;
}

/** Format a share of some pixels as a percentage. A small share is not rounded to zero. */
export function formatShare(share) {
  return share > 0 && share < 0.0005 ? "<0.1%" : formatPercent(share);
}

/** Return the red, green and blue of a colour such as "#0072b2". */
export function toRgb(colour) {
  return [1, 3, 5].map((start) => Number.parseInt(colour.slice(start, start + 2), 16));
}

/** Scroll the page as little as will show some elements. If they do not all fit, the earlier ones have priority. */
export function scrollToShow(...elements) {
  for (const node of elements.reverse()) node.scrollIntoView({ block: "nearest" });
}
