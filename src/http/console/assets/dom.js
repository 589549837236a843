// Making elements. A string only ever becomes a text node, so no name or record can be markup.

/** @typedef {Node | string | number | null | undefined | false | Child[]} Child */

/** Characters that show as nothing, or that reorder text. Joiners stay: scripts and emoji need them. */
const INVISIBLE =
  /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff]/g;

/**
 * An HTML element. A function among the attributes listens for the event of that name.
 * @param {string} tag with its classes, as in `span.badge.good`
 * @param {Record<string, string | boolean | undefined | EventListener>} [attributes]
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function element(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElement(name);
  made.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      made.addEventListener(key, value);
    } else if (value !== undefined && value !== false) {
      made.setAttribute(key, value === true ? "" : value);
    }
  }
  return fill(made, children);
}

/**
 * Replaces what an element holds.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) {
      parent.append(child);
    } else if (child || child === 0) {
      parent.append(document.createTextNode(String(child).replace(INVISIBLE, escaped)));
    }
  }
  return parent;
}

/** @param {string} character */
function escaped(character) {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}
