// One topic: its figures, and a tab for each thing that there is to know of it.

import { element } from "../dom.js";
import { bytes, count } from "../format.js";
import { panel } from "../panel.js";
import { link } from "../view.js";
import { figures, heading, tabs } from "../widgets.js";
import { groupList } from "./groups.js";
import { partitionsTab } from "./partitions.js";
import { recordsTab } from "./records.js";
import { settingsTab } from "./settings.js";

const TABS = [
  { id: "records", title: "Records", draw: recordsTab },
  { id: "partitions", title: "Partitions", draw: partitionsTab },
  { id: "groups", title: "Groups", draw: groupList },
  { id: "settings", title: "Settings", draw: settingsTab },
];

/**
 * @param {import("../view.js").View} view
 * @param {string} topic
 */
export function topicPage(view, topic) {
  const open = TABS.find(({ id }) => id === view.path[2]) ?? TABS[0];
  const links = TABS.map(({ id, title }) => [title, link(["topics", topic, id]), id === open.id]);
  const body = element("div.stack", {}, tabs(links), open.draw(view, topic));
  const summary = panel(view, {
    path: "topic",
    parameters: () => ({ topic }),
    draw: (reply) => {
      body.hidden = false;
      return topicFigures(reply.topic);
    },
    // The tab would only say the same.
    failed: () => (body.hidden = true),
  });
  return [heading(topic, ["Topics", link(["topics"])]), summary, body];
}

function topicFigures(topic) {
  const { offline_partitions: offline, under_replicated_partitions: behind } = topic;
  return figures(
    ["Records", count(topic.records)],
    topic.bytes !== null && ["Size", bytes(topic.bytes)],
    ["Partitions", count(topic.partitions)],
    ["Replicas", topic.replication_factor],
    ["Offline", count(offline), offline ? "bad" : ""],
    ["Under-replicated", count(behind), behind ? "warn" : ""],
  );
}
