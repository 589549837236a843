// A part of a page that loads its own data, and shows the wait, the failure or what is missing.

import { get, queryString } from "./api.js";
import { element, fill } from "./dom.js";
import { card, message, notice } from "./widgets.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {{what: string, denied: boolean, message: string}} Gap */

const FAILURE_TITLES = {
  0: "The node cannot be reached",
  400: "That cannot be shown",
  401: "You need to log in",
  403: "You do not have access",
  404: "Not found",
};

/**
 * Loads at once, when the view is refreshed, and when a change to it alters the request.
 * @param {import("./view.js").View} view
 * @param {object} source
 * @param {string} source.path under the console's API
 * @param {() => import("./api.js").Parameters} [source.parameters]
 * @param {(reply: any) => Child} source.draw
 * @param {HTMLElement} [source.annex] a part elsewhere in the page that `draw` fills too
 * @param {() => void} [source.failed]
 * @param {number} [source.everyMs] how often to load again unasked
 */
export function panel(view, { path, parameters = () => ({}), draw, annex, failed, everyMs }) {
  const box = element("div.stack", {}, element("div.skeleton"));
  const parts = annex ? [box, annex] : [box];
  let loading = new AbortController();
  let requested;
  let timer;

  async function load({ unasked = false } = {}) {
    loading.abort();
    clearTimeout(timer);
    loading = new AbortController();
    const signal = AbortSignal.any([view.signal, loading.signal]);
    if (signal.aborted) return;
    requested = queryString(parameters());
    if (!unasked) box.ariaBusy = "true";
    const outcome = await get(`console/api/${path}`, parameters(), signal).catch((error) => error);
    if (signal.aborted) return;
    if (outcome instanceof Error) {
      fill(box, failure(outcome, view));
      failed?.();
    } else {
      const scrolled = scrollers(parts).map((scroller) => scroller.scrollLeft);
      fill(box, outcome.gaps.map(gap), draw(outcome));
      scrollers(parts).forEach((scroller, index) => scroller.scrollTo(scrolled[index] ?? 0, 0));
    }
    box.ariaBusy = "false";
    // Asking again after a 401 would bring the browser's login box back every few seconds.
    if (everyMs && outcome.status !== 401) timer = setTimeout(loadUnasked, everyMs);
  }

  function loadUnasked() {
    if (view.signal.aborted) return;
    if (document.hidden || parts.some(isInUse)) timer = setTimeout(loadUnasked, everyMs);
    else load({ unasked: true });
  }

  view.addEventListener("change", async () => {
    if (queryString(parameters()) === requested) return;
    await load();
    // The buttons that turn a page are at its foot.
    if (box.getBoundingClientRect().top < 0) box.scrollIntoView();
  });
  view.addEventListener("refresh", () => load());
  load();
  return box;
}

/** @param {HTMLElement[]} parts */
function scrollers(parts) {
  return parts.flatMap((part) => [...part.querySelectorAll(".scroller")]);
}

/**
 * Whether drawing it again would take away a selection or the keyboard's place.
 * @param {HTMLElement} box
 */
function isInUse(box) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && box.contains(selection.anchorNode);
  return isSelected || box.querySelector(":focus-visible") !== null;
}

/** @param {Gap} gap */
function gap({ what, denied, message }) {
  return denied
    ? notice("muted", `Your ACLs do not let you see ${what}.`)
    : notice("warn", `Could not load ${what}: ${message}`);
}

/**
 * @param {import("./api.js").Failure} error
 * @param {import("./view.js").View} view
 */
function failure(error, view) {
  const title = FAILURE_TITLES[error.status] ?? "The cluster could not answer";
  const retry = element("button", { click: () => view.refresh() }, "Try again");
  return element("div", { role: "alert" }, card(null, message(title, error.message, retry)));
}
