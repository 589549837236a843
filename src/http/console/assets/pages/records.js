// The record browser.

import { choice, labelled, select, toolbar } from "../controls.js";
import { element } from "../dom.js";
import { counted, localTime } from "../format.js";
import { panel } from "../panel.js";
import { preview } from "../payload.js";
import { card, message, table } from "../widgets.js";
import { recordDetails } from "./record.js";

/** @typedef {import("../view.js").View} View */

const STARTS = [
  ["", "Newest"],
  ["oldest", "Oldest"],
  ["offset", "Offset"],
  ["time", "Time"],
];
const HOUR_MS = 3_600_000;

const COLUMNS = [
  ["Time", (it) => element("button.toggle", { "aria-expanded": "false" }, localTime(it.timestamp))],
  ["Partition", ({ partition }) => partition, "number"],
  ["Offset", ({ offset }) => offset, "number"],
  ["Key", ({ key }) => preview(key)],
  ["Value", ({ value }) => preview(value)],
];

/**
 * @param {View} view
 * @param {string} topic
 */
export function recordsTab(view, topic) {
  const names = ["partition", "from", "at", "limit", "committed", "cursor"];
  const parameters = () => ({ topic, ...view.pick(...names) });
  const draw = (reply) => results(view, topic, reply);
  return [controls(view), panel(view, { path: "records", parameters, draw })];
}

/** @param {View} view */
function controls(view) {
  const { from, partition, limit } = view.parameters;
  const offset = numberBox(undefined, "0", (at) => view.change({ at: at || 0 }));
  const time = element("input", { type: "datetime-local", step: "1" });
  time.addEventListener("change", () => {
    if (time.value)
      view.change({ at: Math.max(0, new Date(time.value).getTime()) }, { replace: true });
  });
  const fields = { offset: labelled("Offset", offset), time: labelled("Local time", time) };

  function showStart() {
    const { from, at = "" } = view.parameters;
    Object.entries(fields).forEach(([name, field]) => (field.hidden = name !== from));
    offset.value = at;
    time.value = from === "time" ? localTime(Number(at)).slice(0, 19) : "";
  }
  function start(from) {
    const at = { offset: 0, time: Math.floor(Date.now() / 1000) * 1000 - HOUR_MS }[from];
    view.change({ from, at });
    showStart();
  }

  showStart();
  const sizes = [...new Set(["50", "200", "500", limit || "50"])].map((size) => [size, size]);
  const isolations = [
    ["", "All records"],
    ["true", "Committed only"],
  ];
  return toolbar(
    view,
    labelled("Start from", select("Start from", STARTS, from, start)),
    Object.values(fields),
    labelled(
      "Partition",
      numberBox(partition, "All", (partition) => view.change({ partition })),
    ),
    labelled("Per page", choice(view, "limit", "Per page", sizes)),
    labelled("Transactions", choice(view, "committed", "Transactions", isolations)),
  );
}

/** @type {(value: string | undefined, placeholder: string, set: (value: string) => void) => HTMLElement} */
function numberBox(value, placeholder, set) {
  const change = ({ target }) => target.reportValidity() && set(target.value.trim());
  const rules = { inputmode: "numeric", pattern: String.raw`\s*\d*\s*`, title: "A whole number" };
  return element("input", { value, placeholder, change, ...rules });
}

function results(view, topic, { records, next, gaps }) {
  const { from, cursor } = view.parameters;
  const isNewestFirst = !from || from === "newest";
  const turn = (text, to, disabled) =>
    element("button", { disabled, click: () => view.change({ cursor: to }) }, text);
  const order = isNewestFirst ? "newest first" : "oldest first";
  const pager = element(
    "footer.pager",
    {},
    element("span", {}, `${counted(records.length, "record")}, ${order}`),
    turn("First page", undefined, !cursor),
    turn(isNewestFirst ? "Older" : "Newer", next, !next),
  );
  if (records.length === 0) {
    const reason = gaps.length ? "None could be read." : "Nothing is stored in this range.";
    return card(null, message("No records", reason), cursor && pager);
  }
  const drawRow = (record, cells) => expandable(topic, record, cells, records.length === 1);
  return element("section.card.records", {}, table(COLUMNS, records, drawRow), pager);
}

/** A row that opens on a click to show the whole record. */
function expandable(topic, record, cells, startsOpen) {
  const content = element("td", { colspan: String(cells.length) });
  const details = element("tr.details", { hidden: true }, content);
  const toggle = () => {
    if (!content.hasChildNodes()) content.append(recordDetails(topic, record));
    details.hidden = !details.hidden;
    summary.querySelector(".toggle").ariaExpanded = String(!details.hidden);
  };
  // A drag that selects some of the row's text also ends in a click.
  const isSelecting = () =>
    !getSelection().isCollapsed && getSelection().containsNode(summary, true);
  const summary = element("tr.summary", { click: () => isSelecting() || toggle() }, cells);
  if (startsOpen) toggle();
  return [summary, details];
}
