// Numbers and times as people read them. Each gives a dash for what is not known.

export const UNKNOWN = "–";

const WHOLE = new Intl.NumberFormat("en");
const ROUNDED = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });
const BYTE_UNITS = ["B", "kB", "MB", "GB", "TB", "PB"];

/** @typedef {(value: number | null | undefined) => string} Format */

/** @type {(format: (value: number) => string) => Format} */
const ifKnown = (format) => (value) => (Number.isFinite(value) ? format(value) : UNKNOWN);

export const count = ifKnown(WHOLE.format);
export const compact = ifKnown(COMPACT.format);
/** For ids and offsets, which are pasted into commands. */
export const plain = ifKnown(String);
export const percent = ifKnown((share) => `${ROUNDED.format(Math.round(share * 1000) / 10)}%`);
export const perSecond = ifKnown((rate) => `${compact(rate)}/s`);
export const bytesPerSecond = ifKnown((rate) => `${bytes(rate)}/s`);

export const bytes = ifKnown((size) => {
  let unit = 0;
  for (; size >= 999.5 && unit < BYTE_UNITS.length - 1; unit++) size /= 1000;
  return `${ROUNDED.format(size)} ${BYTE_UNITS[unit]}`;
});

export const seconds = ifKnown((time) => {
  if (time >= 1) return `${ROUNDED.format(time)} s`;
  if (time >= 0.001 || time === 0) return `${ROUNDED.format(time * 1e3)} ms`;
  return `${ROUNDED.format(time * 1e6)} µs`;
});

/** `2030-01-31 14:05:09.250` in the browser's time zone, or the bare number if that is no date. */
export const localTime = ifKnown((millis) => {
  const shifted = new Date(millis - new Date(millis).getTimezoneOffset() * 60_000);
  const isDate = shifted.getUTCFullYear() <= 9999;
  return isDate ? shifted.toISOString().slice(0, -1).replace("T", " ") : String(millis);
});

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
