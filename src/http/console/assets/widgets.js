// What pages are made of.

import { element } from "./dom.js";
import { count } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"good" | "warn" | "bad" | "muted" | ""} Tone */
/**
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child, kind?: "number" | "name"]} Column
 */

/**
 * A page's title, which is also the window's.
 * @param {string} title
 * @param {[text: string, href: string]} [parent]
 */
export function heading(title, parent) {
  document.title = `${title} · Ringwake`;
  const up = parent && element("a", { href: parent[1] }, `‹ ${parent[0]}`);
  return element("header.heading", {}, up, element("h1", {}, title));
}

/** @type {(title: string | null, ...children: Child[]) => HTMLElement} */
export const card = (title, ...children) =>
  element("section.card", {}, title && element("h2", {}, title), children);

/** @type {(tone: Tone, text: Child) => HTMLElement} */
export const badge = (tone, text) => element(`span.badge.${tone}`, {}, text);

/** @type {(tone: Tone, text: Child) => HTMLElement} */
export const notice = (tone, text) => element(`p.notice.${tone}`, { role: "status" }, text);

/** @type {(...children: Child[]) => HTMLElement} */
export const row = (...children) => element("span.row", {}, children);

/** @type {(title: string, detail: Child, action?: Child) => HTMLElement} */
export const message = (title, detail, action) =>
  element("div.message", {}, element("h2", {}, title), element("p", {}, detail), action);

/** @param {[title: string, href: string, isOpen: boolean][]} links */
export function tabs(links) {
  const tab = ([title, href, isOpen]) =>
    element("a", { href, "aria-current": isOpen && "page" }, title);
  return element("nav.tabs", { "aria-label": "Tabs" }, links.map(tab));
}

/**
 * A strip of headline numbers.
 * @param {...([label: string, value: Child, tone?: Tone] | null | false)} items
 */
export function figures(...items) {
  const figure = ([label, value, tone = ""]) =>
    element("div", {}, element("dt", {}, label), element(`dd.${tone}`, {}, value));
  return element("dl.card.figures", {}, items.filter(Boolean).map(figure));
}

/**
 * @param {number} share from 0 to 1
 * @param {Tone} tone
 */
export function bar(share, tone) {
  const filled = element("span");
  filled.style.width = `${share * 100}%`;
  return element(`span.bar.${tone}`, {}, filled);
}

/**
 * @template Row
 * @param {(Column<Row> | false)[]} columns
 * @param {Row[]} rows
 * @param {(row: Row, cells: HTMLElement[]) => Child} [drawRow]
 */
export function table(columns, rows, drawRow = (_, cells) => element("tr", {}, cells)) {
  const shown = columns.filter(Boolean);
  const titles = shown.map(([title, , kind = ""]) => element(`th.${kind}`, {}, title));
  const cells = (row) => shown.map(([, cell, kind = ""]) => element(`td.${kind}`, {}, cell(row)));
  const head = element("thead", {}, element("tr", {}, titles));
  const body = element(
    "tbody",
    {},
    rows.map((row) => drawRow(row, cells(row))),
  );
  return element("div.scroller", {}, element("table", {}, head, body));
}

/**
 * One page of a long list, with the way to the others.
 * @template Row
 * @param {import("./view.js").View} view
 * @param {{items: Row[], total: number, page: number, page_size: number}} list
 * @param {(Column<Row> | false)[]} columns
 * @param {Child} empty
 */
export function pagedTable(view, { items, total, page, page_size }, columns, empty) {
  if (total === 0) return empty;
  const first = (page - 1) * page_size + 1;
  const last = first + items.length - 1;
  const turn = (text, to, disabled) =>
    element("button", { disabled, click: () => view.change({ page: to }) }, text);
  const pager = element(
    "footer.pager",
    {},
    element("span", {}, `${count(first)}–${count(last)} of ${count(total)}`),
    total > page_size && [
      turn("Previous", page - 1, page === 1),
      turn("Next", page + 1, last === total),
    ],
  );
  return [table(columns, items), pager];
}
