// Small helpers for the page. Text only ever enters it as text, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function swatch(colour) {
  const made = element("span", { className: "swatch" });
  made.style.background = colour;
  return made;
}

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** A number with so many significant digits, and no needless zeros. */
export const rounded = (value, digits = 3) => String(Number(value.toPrecision(digits)));

/** The largest of 1, 2 or 5 times a power of ten that is no more than `value`. */
export function roundStep(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([5, 2].find((size) => size * power <= value) ?? 1);
}
