// The list of groups: all of them, or those that read one topic.

import { searchBox, toolbar } from "../controls.js";
import { element } from "../dom.js";
import { UNKNOWN, count } from "../format.js";
import { panel } from "../panel.js";
import { link } from "../view.js";
import { badge, card, heading, message, pagedTable } from "../widgets.js";

const MAX_NAMED_TOPICS = 3;

/** @param {import("../view.js").View} view */
export function groupsPage(view) {
  return [heading("Groups"), groupList(view)];
}

/**
 * @param {import("../view.js").View} view
 * @param {string} [topic]
 */
export function groupList(view, topic) {
  const columns = [
    ["Name", ({ id }) => element("a", { href: link(["groups", id]) }, id), "name"],
    ["State", ({ state }) => badge(stateTone(state), state)],
    !topic && ["Topics", ({ topics }) => topicLinks(topics), "name"],
    ["Members", ({ members }) => count(members), "number"],
    [topic ? "Lag in this topic" : "Lag", ({ lag }) => count(lag), "number"],
  ];
  const parameters = () => ({ topic, ...view.pick("search", "page") });
  const draw = ({ groups }) => card(null, pagedTable(view, groups, columns, empty(view, topic)));
  const controls = toolbar(view, searchBox(view, "Search groups"));
  return [controls, panel(view, { path: "groups", parameters, draw })];
}

/**
 * @param {string | null} state
 * @returns {import("../widgets.js").Tone}
 */
export function stateTone(state) {
  if (state === "Stable") return "good";
  return ["Empty", "Dead", null].includes(state) ? "muted" : "warn";
}

/** @param {string[]} topics */
function topicLinks(topics) {
  const named = topics.slice(0, MAX_NAMED_TOPICS);
  const links = named.map((topic, index) => [
    index > 0 && ", ",
    element("a", { href: link(["topics", topic]) }, topic),
  ]);
  const more = topics.length - named.length;
  return named.length ? [links, more > 0 && ` and ${count(more)} more`] : UNKNOWN;
}

function empty({ parameters: { search } }, topic) {
  if (search) return message("No group matches", `None of these has “${search}” in its name.`);
  return topic
    ? message("No groups", "No group that you may see reads this topic.")
    : message("No groups", "There is none that you may see. One appears when a consumer joins it.");
}
