// A topic's settings, with its own first.

import { element } from "../dom.js";
import { UNKNOWN } from "../format.js";
import { panel } from "../panel.js";
import { badge, card, table } from "../widgets.js";

const COLUMNS = [
  ["Setting", ({ name }) => element("code", {}, name)],
  ["Value", ({ value }) => element("code", {}, value ?? UNKNOWN), "name"],
  ["Set by", ({ source }) => badge(source === "topic" ? "good" : "muted", source)],
];

/**
 * @param {import("../view.js").View} view
 * @param {string} topic
 */
export function settingsTab(view, topic) {
  const isOwn = ({ source }) => source === "topic";
  const draw = ({ settings }) =>
    card(
      null,
      table(
        COLUMNS,
        settings.toSorted((one, other) => isOwn(other) - isOwn(one)),
      ),
    );
  return panel(view, { path: "settings", parameters: () => ({ topic }), draw });
}
