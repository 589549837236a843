// One record in full.

import { element } from "../dom.js";
import { count } from "../format.js";
import { viewer } from "../payload.js";
import { link } from "../view.js";

/** @typedef {import("../payload.js").Payload} Payload */

/**
 * @param {string} topic
 * @param {{partition: number, offset: number, timestamp: number | null, broker_time: boolean,
 *   key: Payload, value: Payload, headers: {name: string, value: Payload}[], header_count: number}} record
 */
export function recordDetails(topic, record) {
  const { partition, offset, timestamp } = record;
  const href = link(["topics", topic, "records"], {
    partition,
    from: "offset",
    at: offset,
    limit: 1,
  });
  const clock = record.broker_time ? "broker" : "producer";
  const footer = element(
    "p.muted",
    {},
    element("a", { href }, "Open this record alone"),
    timestamp !== null && ` · timestamp ${timestamp}, from the ${clock}`,
  );
  const parts = [viewer("Key", record.key), viewer("Value", record.value), headers(record)];
  return element("div.stack", {}, parts, footer);
}

function headers({ headers, header_count: total }) {
  const line = ({ name, value }) => [element("span.json-key", {}, name), ": ", inline(value), "\n"];
  const isCut = headers.length < total;
  const size = `${isCut ? `the first ${count(headers.length)} of ` : ""}${count(total)}`;
  const title = [
    element("h3", {}, "Headers"),
    element(isCut ? "span.warn" : "span.muted", {}, size),
  ];
  const list = element("pre", { tabindex: "0" }, headers.map(line));
  return total > 0 && element("div.payload", {}, element("header", {}, title), list);
}

/** @param {Payload} value */
function inline(value) {
  if (!value?.bytes) return element("span.muted", {}, value ? "empty" : "null");
  const rest = value.bytes - value.shown_bytes;
  return [
    value.text ?? [element("span.muted", {}, "hex "), value.hex],
    rest > 0 && element("span.warn", {}, ` and ${count(rest)} more bytes`),
  ];
}
