// Inputs that are tied to a view's parameters.

import { element } from "./dom.js";

/** @typedef {import("./view.js").View} View */
/** @typedef {import("./dom.js").Child} Child */

const TYPING_PAUSE_MS = 200;

/**
 * A row of controls that ends in a button to load the page's data again.
 * @param {View} view
 * @param {...Child} controls
 */
export function toolbar(view, ...controls) {
  const refresh = element("button.last", { click: () => view.refresh() }, "Refresh");
  return element("div.toolbar", {}, controls, refresh);
}

/** @type {(text: string, control: HTMLElement) => HTMLElement} */
export const labelled = (text, control) => element("label", {}, element("span", {}, text), control);

/**
 * @param {View} view
 * @param {string} placeholder
 */
export function searchBox(view, placeholder) {
  let timer;
  const input = () => {
    clearTimeout(timer);
    timer = setTimeout(search, TYPING_PAUSE_MS);
  };
  const search = () => view.signal.aborted || view.change({ search: box.value }, { replace: true });
  const value = view.parameters.search;
  const box = element("input", {
    type: "search",
    placeholder,
    "aria-label": placeholder,
    value,
    input,
  });
  return box;
}

/**
 * @param {string} label
 * @param {[value: string, text: string][]} options
 * @param {string | undefined} chosen
 * @param {(value: string) => void} choose
 */
export function select(label, options, chosen, choose) {
  const option = ([value, text]) => element("option", { value, selected: value === chosen }, text);
  const change = (event) => choose(event.target.value);
  return element("select", { "aria-label": label, change }, options.map(option));
}

/**
 * A choice of values for one parameter. The first is the default.
 * @param {View} view
 * @param {string} name
 * @param {string} label
 * @param {[value: string, text: string][]} options
 */
export function choice(view, name, label, options) {
  return select(label, options, view.parameters[name], (value) => view.change({ [name]: value }));
}
