// A topic's partitions: where they are and what they hold.

import { choice, searchBox, toolbar } from "../controls.js";
import { element } from "../dom.js";
import { bytes, count, plain } from "../format.js";
import { panel } from "../panel.js";
import { link } from "../view.js";
import { badge, card, message, pagedTable, row } from "../widgets.js";

const HEALTH_TONES = { healthy: "good", "under-replicated": "warn", offline: "bad" };

/**
 * @param {import("../view.js").View} view
 * @param {string} topic
 */
export function partitionsTab(view, topic) {
  const controls = toolbar(
    view,
    searchBox(view, "Find a partition by number"),
    choice(view, "show", "Show", [
      ["", "All partitions"],
      ["unhealthy", "Only unhealthy partitions"],
    ]),
  );
  const parameters = () => ({ topic, ...view.pick("search", "show", "page") });
  const empty = message("No partition matches", "Change the search, or show all partitions.");
  const draw = ({ partitions }) =>
    card(null, pagedTable(view, partitions, columns(topic, partitions), empty));
  return [controls, panel(view, { path: "partitions", parameters, draw })];
}

function columns(topic, { items }) {
  const number = ({ partition }) =>
    element("a", { href: link(["topics", topic, "records"], { partition }) }, partition);
  const replica = (node, isInSync) =>
    isInSync ? badge("muted", node) : badge("warn", `${node} out of sync`);
  return [
    ["Partition", number],
    ["Health", ({ health }) => badge(HEALTH_TONES[health], health)],
    ["Leader", ({ leader }) => plain(leader)],
    ["Replicas", (it) => row(it.replicas.map((node) => replica(node, it.in_sync.includes(node))))],
    ["First offset", ({ start }) => plain(start), "number"],
    ["Next offset", ({ end }) => plain(end), "number"],
    ["Records", ({ start, end }) => count(end === null ? null : end - start), "number"],
    items.some((it) => it.bytes !== null) && ["Size", (it) => bytes(it.bytes), "number"],
  ];
}
