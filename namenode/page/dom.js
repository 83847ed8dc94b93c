// Builds elements. A string only ever becomes a text node or an attribute, so no name is read as markup.

/** @import { Space, Tone } from "./types.js" */
/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @param {string} kind The tag, then any classes: `td.number`.
 * @param {...Child} children
 */
export function el(kind, ...children) {
  const [tag = "", ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string>} attributes
 */
export function withAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** @param {string} tag @param {Record<string, string>} attributes @param {...Node} children */
export function svg(tag, attributes, ...children) {
  const element = withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
  element.append(...children);
  return element;
}

/** @param {string} outline A path on a grid of 24. */
export function icon(outline) {
  return svg(
    "svg",
    { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: outline }),
  );
}

/** @param {string} href @param {...Child} children */
export function link(href, ...children) {
  return withAttributes(el("a", ...children), { href });
}

/** @param {Tone} tone @param {string} text */
export function badge(tone, text) {
  return el(`span.badge.${tone}`, text);
}

/** Replicas, then whatever else is on the disks. @param {Space} space */
export function spaceBar({ capacity, used, remaining }) {
  const part = (/** @type {string} */ kind, /** @type {number} */ bytes) => {
    const element = el(`span.${kind}`);
    element.style.width = `${((100 * Math.max(bytes, 0)) / Math.max(capacity, 1)).toFixed(1)}%`;
    return element;
  };
  return el("div.bar", used > 0 && part("used", used), part("other", capacity - used - remaining));
}

/** @param {string[]} headings A `#` before one marks a column of numbers. @param {Child[][]} rows */
export function table(headings, rows) {
  const cell = (/** @type {string} */ tag, /** @type {Child} */ content, /** @type {number} */ column) =>
    el(headings[column]?.startsWith("#") ? `${tag}.number` : tag, content);
  const head = el("tr", ...headings.map((heading, column) => cell("th", heading.replace("#", ""), column)));
  const body = rows.map((row) => el("tr", ...row.map((content, column) => cell("td", content, column))));
  return el("table", el("thead", head), el("tbody", ...body));
}

/**
 * @template {HTMLElement} E
 * @param {string} id
 * @param {new () => E} type
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * Replaces only the children that differ, so that a selection or the focus outlasts a refresh.
 * @param {string} id @param {...Child} children
 */
export function fill(id, ...children) {
  const parent = byId(id, HTMLElement);
  const wanted = present(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  wanted.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {Child[]} children */
function present(children) {
  return children.flatMap((child) => (child ? [child] : []));
}
