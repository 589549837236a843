// One visit to a page. All that it shows is named in the address, so any view can be shared.

import { queryString } from "./api.js";

/**
 * The address of a page.
 * @param {string[]} path
 * @param {import("./api.js").Parameters} [parameters]
 */
export function link(path, parameters = {}) {
  return `#/${path.map(encodeURIComponent).join("/")}${queryString(parameters)}`;
}

/** Sends `change` when its parameters do, and `refresh` when fresh data is asked for. */
export class View extends EventTarget {
  #ending = new AbortController();

  /** @param {string} hash */
  constructor(hash) {
    super();
    const [, path, query] = hash.match(/^#?\/?([^?]*)(.*)$/s);
    this.path = path.split("/").filter(Boolean).map(decoded);
    /** @type {Record<string, string | undefined>} */
    this.parameters = Object.fromEntries(new URLSearchParams(query));
  }

  /** Aborted once the user has gone to another page. */
  get signal() {
    return this.#ending.signal;
  }

  /** @param {...string} names */
  pick(...names) {
    return Object.fromEntries(names.map((name) => [name, this.parameters[name]]));
  }

  /**
   * Sets parameters, and goes back to the first page of the list unless they name another.
   * @param {import("./api.js").Parameters} changes
   * @param {{replace?: boolean}} [options] `replace` leaves no step for the back button.
   */
  change(changes, { replace = false } = {}) {
    this.parameters = { ...this.parameters, page: undefined, cursor: undefined, ...changes };
    history[replace ? "replaceState" : "pushState"](null, "", link(this.path, this.parameters));
    this.dispatchEvent(new Event("change"));
  }

  refresh() {
    this.dispatchEvent(new Event("refresh"));
  }

  end() {
    this.#ending.abort();
  }
}

/** @param {string} segment */
function decoded(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    // Typed by hand, with a bare percent sign.
    return segment;
  }
}
