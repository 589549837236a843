// The cluster's health, this node's traffic, and every node and drive.

import { element, fill } from "../dom.js";
import { UNKNOWN, bytes, count, percent } from "../format.js";
import { panel } from "../panel.js";
import { link } from "../view.js";
import { badge, bar, card, figures, heading, notice, row, table } from "../widgets.js";
import { traffic } from "./traffic.js";

const REFRESH_MS = 5000;
const STATE_TONES = { up: "good", stopping: "warn", silent: "bad", down: "bad" };

/** @param {import("../view.js").View} view */
export function overviewPage(view) {
  const tables = element("div.stack");
  const draw = ({ id, status, brokers }) => {
    const footnote = id && element("p.muted", {}, "Cluster ", element("code", {}, id));
    fill(
      tables,
      status ? [nodes(status), ailing(status), drives(status)] : liveNodes(brokers),
      footnote,
    );
    return status ? health(status) : figures(["Nodes up", count(brokers.length)]);
  };
  const failed = () => fill(tables);
  const summary = panel(view, { path: "cluster", draw, annex: tables, failed, everyMs: REFRESH_MS });
  return [heading("Overview"), summary, traffic(view), tables];
}

function health(status) {
  const up = status.nodes.filter((node) => node.state === "up").length;
  const trouble = (label, partitions, tone) => {
    const href = link(["topics"], { show: "unhealthy" });
    return partitions ? [label, element("a", { href }, count(partitions)), tone] : [label, "0"];
  };
  return [
    status.controller === null &&
      notice("bad", "The cluster has no controller, so this may be out of date."),
    figures(
      ["Cluster", status.healthy ? "Healthy" : "Not healthy", status.healthy ? "good" : "bad"],
      ["Nodes up", `${up} of ${status.nodes.length}`, up < status.nodes.length ? "bad" : ""],
      ["Partitions", count(status.partitions)],
      trouble("Offline", status.offline_partitions, "bad"),
      trouble("Under-replicated", status.under_replicated_partitions, "warn"),
      ["Moving", count(status.moving_partitions)],
    ),
  ];
}

function nodes(status) {
  const state = (node) =>
    row(
      badge(STATE_TONES[node.state] ?? "muted", node.state),
      node.duty !== "regular" && badge("warn", node.duty),
    );
  const role = (node) =>
    node.id === status.controller ? "controller" : node.voter ? "voter" : "learner";
  const columns = [
    ["Node", (node) => node.id],
    ["State", state],
    ["Role", role],
    ...whereabouts(status.nodes),
    ["Replicas", (node) => count(node.replicas), "number"],
    ["Leaders", (node) => count(node.leaders), "number"],
    ["Lagging", (node) => count(node.lagging_replicas), "number"],
  ];
  return card("Nodes", table(columns, status.nodes));
}

/** What anyone who has logged in may know. */
function liveNodes(brokers) {
  return card("Nodes", table([["Node", (node) => node.id], ...whereabouts(brokers)], brokers));
}

function whereabouts(nodes) {
  return [
    ["Address", (node) => element("code", {}, node.address ?? UNKNOWN)],
    nodes.some((node) => node.rack) && ["Rack", (node) => node.rack ?? UNKNOWN],
  ];
}

function drives({ nodes }) {
  const all = nodes.flatMap((node) => node.drives.map((drive) => ({ node: node.id, ...drive })));
  const use = (drive) => {
    if (drive.failure) return badge("bad", `failed: ${drive.failure}`);
    const share = 1 - drive.usable_bytes / drive.total_bytes;
    return row(bar(share, share > 0.9 ? "bad" : share > 0.8 ? "warn" : "good"), percent(share));
  };
  const columns = [
    ["Node", (drive) => drive.node],
    ["Directory", (drive) => element("code", {}, drive.path), "name"],
    ["File system used", use],
    ["Replicas", (drive) => count(drive.replicas), "number"],
    ["Stored", (drive) => bytes(drive.replica_bytes), "number"],
    ["Free", (drive) => bytes(drive.usable_bytes), "number"],
  ];
  return all.length > 0 && card("Drives", table(columns, all));
}

function ailing({ ailing_replicas: replicas, nodes }) {
  const total = nodes.reduce((sum, node) => sum + node.ailing_replicas, 0);
  const topic = ({ topic }) => element("a", { href: link(["topics", topic, "partitions"]) }, topic);
  const columns = [
    ["Node", (replica) => replica.node],
    ["Topic", topic, "name"],
    ["Partition", (replica) => replica.partition, "number"],
    ["Ailment", (replica) => badge("bad", replica.ailment)],
  ];
  const title = `Ailing replicas${total > replicas.length ? ` (${replicas.length} of ${count(total)})` : ""}`;
  return replicas.length > 0 && card(title, table(columns, replicas));
}
