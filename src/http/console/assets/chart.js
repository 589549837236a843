// A line chart of recent samples. Its legend gives the latest values, or those under the pointer.

import { element, fill } from "./dom.js";
import { localTime } from "./format.js";

/** @typedef {import("./samples.js").Sample} Sample */
/** @typedef {[x: number, y: number][]} Run */

/** The drawing's width and height, in its own units. */
const SIZE = 1000;
/** The time axis grows by this much as samples come. */
const SPAN_STEP_MS = 30_000;

export class Chart {
  #legend = element("div.legend");
  #values = element("div.axis.values");
  #times = element("div.axis.times");
  #drawing = shape("svg", { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" });
  /** @type {Sample[]} */
  #samples = [];
  /** @type {number | null} How far across the drawing the pointer is, from 0 to 1. */
  #pointer = null;

  /**
   * @param {object} design
   * @param {string} design.title
   * @param {[label: string, field: string][]} design.series
   * @param {import("./format.js").Format} design.format
   * @param {number} design.leastTop keeps an idle node's noise from filling the chart
   */
  constructor(design) {
    this.design = design;
    const parts = [this.#legend, this.#values, this.#drawing, this.#times];
    this.element = element("section.card.chart", {}, element("h3", {}, design.title), parts);
    this.#drawing.ariaHidden = "true";
    this.#drawing.addEventListener("pointermove", ({ clientX }) => {
      const { left, width } = this.#drawing.getBoundingClientRect();
      this.#point((clientX - left) / width);
    });
    this.#drawing.addEventListener("pointerleave", () => this.#point(null));
  }

  /** @param {Sample[]} samples */
  draw(samples) {
    this.#samples = samples;
    const { series, format, leastTop } = this.design;
    const end = samples.at(-1)?.time ?? Date.now();
    const steps = Math.max(1, Math.ceil((end - (samples[0]?.time ?? end)) / SPAN_STEP_MS));
    const span = steps * SPAN_STEP_MS;
    const values = series.flatMap(([, field]) => samples.map((sample) => sample[field] || 0));
    const top = roundUp(Math.max(leastTop, ...values));
    const x = (sample) => SIZE * (1 - (end - sample.time) / span);
    const y = (value) => SIZE * (1 - value / top);
    const pointed = this.#pointer === null ? undefined : nearest(samples, x, this.#pointer * SIZE);

    fill(
      this.#drawing,
      shape("path", {
        class: "grid",
        d: [0, SIZE / 2, SIZE].map((at) => `M0 ${at}H${SIZE}`).join(""),
      }),
      series.map(([, field], index) => line(runs(samples, field, x, y), index)),
      pointed && shape("path", { class: "pointer", d: `M${x(pointed)} 0V${SIZE}` }),
    );
    const labels = (...texts) => texts.map((text) => element("span", {}, text));
    const clock = (time) => localTime(time).slice(11, 19);
    fill(this.#values, labels(format(top), format(top / 2), "0"));
    fill(
      this.#times,
      labels(clock(end - span), pointed ? `at ${clock(pointed.time)}` : "", clock(end)),
    );
    const shown = pointed ?? samples.at(-1);
    const entry = ([label, field], index) =>
      element(`span.series-${index}`, {}, `${label} `, element("b", {}, format(shown?.[field])));
    fill(this.#legend, series.map(entry));
  }

  /** @param {number | null} across */
  #point(across) {
    this.#pointer = across;
    this.draw(this.#samples);
  }
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  return made;
}

/**
 * The unbroken stretches of a series.
 * @returns {Run[]}
 */
function runs(samples, field, x, y) {
  const found = [[]];
  for (const sample of samples) {
    if (Number.isFinite(sample[field])) found.at(-1).push([x(sample), y(sample[field])]);
    else found.push([]);
  }
  return found.filter((run) => run.length > 0);
}

/**
 * @param {Run[]} runs
 * @param {number} index
 */
function line(runs, index) {
  // The empty step makes a dot of a run of one point.
  const curve = (run) => `M${run.join("L")}h0`;
  const area = (run) => `${curve(run)}V${SIZE}H${run[0][0]}Z`;
  return [
    shape("path", { class: `area series-${index}`, d: runs.map(area).join("") }),
    shape("path", { class: `curve series-${index}`, d: runs.map(curve).join("") }),
  ];
}

/** @type {(samples: Sample[], x: (sample: Sample) => number, to: number) => Sample | undefined} */
function nearest(samples, x, to) {
  return samples.toSorted((one, other) => Math.abs(x(one) - to) - Math.abs(x(other) - to))[0];
}

/**
 * The next number whose half is also round.
 * @param {number} value
 */
function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * ([1, 2, 3, 4, 6, 8].find((step) => step * magnitude >= value) ?? 10);
}
