// A record's key, value or header as JSON, text or a hex dump.

import { select } from "./controls.js";
import { element, fill } from "./dom.js";
import { bytes } from "./format.js";
import { badge } from "./widgets.js";

/** @typedef {{bytes: number, shown_bytes: number, text?: string, hex?: string} | null} Payload */

const PREVIEW_CHARACTERS = 300;
const DUMP_WIDTH = 16;
/** Indentation grows with the square of the depth. */
const MAX_JSON_DEPTH = 64;
/** A larger document is indented but not coloured, since each colour is an element. */
const MAX_COLOURED_TOKENS = 20_000;
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{[]\s*[}\]]|[{}[\],:]|[^\s{}[\],:]+/g;

/**
 * The start of a payload, for one line.
 * @param {Payload} payload
 */
export function preview(payload) {
  if (payload === null) return element("span.muted", {}, "null");
  if (payload.bytes === 0) return element("span.muted", {}, "empty");
  const start = (payload.text ?? payload.hex).slice(0, PREVIEW_CHARACTERS);
  if (payload.text !== undefined) return element("code", {}, start);
  return [badge("muted", "hex"), element("code", {}, start.replace(/..(?!$)/g, "$& "))];
}

/**
 * All that came of a payload, with a choice of ways to show it.
 * @param {string} title
 * @param {Payload} payload
 */
export function viewer(title, payload) {
  const header = element("header", {}, element("h3", {}, title));
  if (!payload?.bytes) {
    header.append(preview(payload));
    return element("div.payload", {}, header);
  }
  const isCut = payload.shown_bytes < payload.bytes;
  const json = !isCut && payload.text !== undefined && indented(payload.text);
  const ways = {
    ...(json && { JSON: () => json }),
    ...(payload.text !== undefined && { Text: () => payload.text }),
    Hex: () => dump(payload),
  };
  const names = Object.keys(ways);
  const content = element("pre", { tabindex: "0" }, ways[names[0]]());
  const size = `${isCut ? `the first ${bytes(payload.shown_bytes)} of ` : ""}${bytes(payload.bytes)}`;
  const show = (name) => fill(content, ways[name]());
  header.append(
    element(isCut ? "span.warn" : "span.muted", {}, size),
    select(
      `${title} as`,
      names.map((name) => [name, name]),
      names[0],
      show,
    ),
  );
  // Browsers have a clipboard only for HTTPS and loopback.
  if (navigator.clipboard && !isCut) header.append(copyButton(payload.text ?? payload.hex));
  return element("div.payload", {}, header, content);
}

/** @param {string} text */
function copyButton(text) {
  const click = async () => {
    const outcome = navigator.clipboard.writeText(text);
    fill(
      button,
      await outcome.then(
        () => "Copied",
        () => "Not copied",
      ),
    );
  };
  const button = element("button", { click }, "Copy");
  return button;
}

/**
 * Lays out a JSON object or array, and gives null for any other text. It moves the tokens and
 * parses none, so long numbers keep their digits and repeated keys stay.
 * @param {string} text
 */
function indented(text) {
  if (!isJsonDocument(text)) return null;
  const tokens = text.match(JSON_TOKEN);
  const isColoured = tokens.length <= MAX_COLOURED_TOKENS;
  const parts = [];
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(depth)}`;
  for (const [index, token] of tokens.entries()) {
    if (token === "{" || token === "[") {
      if (++depth > MAX_JSON_DEPTH) return null;
      parts.push(token + newLine());
    } else if (token === "}" || token === "]") {
      depth--;
      parts.push(newLine() + token);
    } else if (token === "," || token === ":") {
      parts.push(token === "," ? token + newLine() : ": ");
    } else if ("{[".includes(token[0])) {
      parts.push(token[0] + token.at(-1));
    } else {
      const kind = tokens[index + 1] === ":" ? "key" : token[0] === '"' ? "string" : "literal";
      parts.push(isColoured ? element(`span.json-${kind}`, {}, token) : token);
    }
  }
  return isColoured ? parts : parts.join("");
}

/** @param {string} text */
function isJsonDocument(text) {
  try {
    return JSON.parse(text) instanceof Object;
  } catch {
    return false;
  }
}

/**
 * Rows of an offset, bytes in hex, and the same bytes as ASCII.
 * @param {NonNullable<Payload>} payload
 */
function dump({ text, hex }) {
  const all = hex?.match(/../g).map((pair) => parseInt(pair, 16)) ?? new TextEncoder().encode(text);
  const digits = (number, width) => number.toString(16).padStart(width, "0");
  const ascii = (byte) => (byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : ".");
  const rows = [];
  for (let at = 0; at < all.length; at += DUMP_WIDTH) {
    const row = [...all.slice(at, at + DUMP_WIDTH)];
    const pairs = row.map((byte) => digits(byte, 2)).join(" ");
    rows.push(`${digits(at, 8)}  ${pairs.padEnd(DUMP_WIDTH * 3)} ${row.map(ascii).join("")}`);
  }
  return rows.join("\n");
}
