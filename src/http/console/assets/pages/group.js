// One group: its lag in each partition, and its members.

import { searchBox, toolbar } from "../controls.js";
import { element } from "../dom.js";
import { UNKNOWN, count, plain } from "../format.js";
import { panel } from "../panel.js";
import { link } from "../view.js";
import { bar, card, figures, heading, message, pagedTable, row, tabs } from "../widgets.js";
import { stateTone } from "./groups.js";

const REFRESH_MS = 5000;

const MEMBER_COLUMNS = [
  ["Member", ({ id }) => element("code", {}, id), "name"],
  ["Client", ({ client_id }) => client_id, "name"],
  ["Instance", ({ instance_id }) => instance_id ?? UNKNOWN],
  ["Host", ({ host }) => element("code", {}, host)],
  ["Partitions", ({ partitions }) => count(partitions), "number"],
  ["Lag", ({ lag }) => count(lag), "number"],
];

/**
 * @param {import("../view.js").View} view
 * @param {string} group
 */
export function groupPage(view, group) {
  const showsMembers = view.path[2] === "members";
  const summary = element("div.stack");
  const draw = (reply) => {
    summary.replaceChildren(groupFigures(reply));
    summary.hidden = false;
    return card(null, showsMembers ? members(view, reply) : partitions(view, reply));
  };
  const parameters = () => ({ group, ...view.pick("search", "page") });
  const failed = () => (summary.hidden = true);
  const source = { path: "group", parameters, draw, annex: summary, failed, everyMs: REFRESH_MS };
  return [
    heading(group, ["Groups", link(["groups"])]),
    summary,
    tabs([
      ["Lag", link(["groups", group]), !showsMembers],
      ["Members", link(["groups", group, "members"]), showsMembers],
    ]),
    toolbar(view, searchBox(view, showsMembers ? "Search members" : "Search topics")),
    panel(view, source),
  ];
}

function groupFigures({ state, lag, member_count, protocol, assignor }) {
  return figures(
    ["State", state ?? UNKNOWN, stateTone(state)],
    ["Lag", count(lag)],
    ["Members", count(member_count)],
    ["Protocol", protocol ?? UNKNOWN],
    ["Assignor", assignor || UNKNOWN],
  );
}

function partitions(view, { partitions }) {
  const highest = Math.max(1, ...partitions.items.map(({ lag }) => lag ?? 0));
  const commit = ({ topic, partition, committed: at }) => {
    const href = link(["topics", topic, "records"], { partition, from: "offset", at });
    return at === null ? UNKNOWN : element("a", { href, title: "The next records to be read" }, at);
  };
  const columns = [
    ["Topic", ({ topic }) => element("a", { href: link(["topics", topic]) }, topic), "name"],
    ["Partition", ({ partition }) => partition, "number"],
    ["Client", ({ client_id }) => client_id ?? UNKNOWN, "name"],
    ["Committed", commit, "number"],
    ["Next offset", ({ end }) => plain(end), "number"],
    ["Lag", ({ lag }) => row(count(lag), bar((lag ?? 0) / highest, "warn")), "number"],
  ];
  const empty = view.parameters.search
    ? message("No topic matches", "Change the search.")
    : message("No offsets", "The group has no commit or assignment in a topic that you may see.");
  return pagedTable(view, partitions, columns, empty);
}

function members(view, { members, member_count }) {
  const empty = member_count
    ? message("No member matches", "Change the search.")
    : message(
        "No members",
        member_count === 0 ? "No consumer is in the group now." : "None can be shown.",
      );
  return pagedTable(view, members, MEMBER_COLUMNS, empty);
}
