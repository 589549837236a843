// The list of topics.

import { choice, searchBox, toolbar } from "../controls.js";
import { element } from "../dom.js";
import { bytes, count } from "../format.js";
import { panel } from "../panel.js";
import { link } from "../view.js";
import { badge, card, heading, message, pagedTable, row } from "../widgets.js";

/** @param {import("../view.js").View} view */
export function topicsPage(view) {
  const controls = toolbar(
    view,
    searchBox(view, "Search topics"),
    choice(view, "show", "Show", [
      ["", "Without internal topics"],
      ["all", "With internal topics"],
      ["unhealthy", "Only unhealthy topics"],
    ]),
    choice(view, "sort", "Sort", [
      ["", "By name"],
      ["size", "By size"],
      ["partitions", "By partitions"],
    ]),
  );
  const parameters = () => view.pick("search", "show", "sort", "page");
  const draw = ({ topics }) => card(null, pagedTable(view, topics, columns(topics), empty(view)));
  return [heading("Topics"), controls, panel(view, { path: "topics", parameters, draw })];
}

function topicHealth({ offline_partitions: offline, under_replicated_partitions: behind }) {
  return row(
    offline > 0 && badge("bad", `${count(offline)} offline`),
    behind > 0 && badge("warn", `${count(behind)} under-replicated`),
    offline + behind === 0 && badge("good", "healthy"),
  );
}

function columns({ items }) {
  const name = (topic) => [
    element("a", { href: link(["topics", topic.name]) }, topic.name),
    topic.internal && badge("muted", "internal"),
  ];
  return [
    ["Name", name, "name"],
    ["Health", topicHealth],
    ["Partitions", (topic) => count(topic.partitions), "number"],
    ["Replicas", (topic) => topic.replication_factor, "number"],
    ["Records", (topic) => count(topic.records), "number"],
    items.some((topic) => topic.bytes !== null) && [
      "Size",
      (topic) => bytes(topic.bytes),
      "number",
    ],
  ];
}

function empty({ parameters: { search, show } }) {
  if (search) return message("No topic matches", `None of these has “${search}” in its name.`);
  if (show === "unhealthy")
    return message("All is well", "No topic that you may see is unhealthy.");
  const command = element("code", {}, "ringwake topic create NAME");
  return message("No topics", ["There is none that you may see. Make one with ", command]);
}
