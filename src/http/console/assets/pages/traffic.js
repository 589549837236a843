// Live charts of the node that serves the console.

import { Chart } from "../chart.js";
import { element, fill } from "../dom.js";
import { bytes, bytesPerSecond, counted, perSecond, percent, seconds } from "../format.js";
import { sampler } from "../samples.js";
import { notice } from "../widgets.js";

const DESIGNS = [
  {
    title: "Throughput",
    series: [
      ["Produced", "produced_bytes"],
      ["Fetched", "fetched_bytes"],
    ],
    format: bytesPerSecond,
    leastTop: 1000,
  },
  {
    title: "Produce latency",
    series: [
      ["Median", "produce_median"],
      ["p99", "produce_p99"],
    ],
    format: seconds,
    leastTop: 0.001,
  },
  {
    title: "Fetch latency",
    series: [
      ["Median", "fetch_median"],
      ["p99", "fetch_p99"],
    ],
    format: seconds,
    leastTop: 0.001,
  },
  {
    title: "Records and requests",
    series: [
      ["Produced", "produced_records"],
      ["Requests", "requests"],
    ],
    format: perSecond,
    leastTop: 10,
  },
  {
    title: "Shard load",
    series: [
      ["Mean", "mean_load"],
      ["Busiest", "highest_load"],
    ],
    format: percent,
    leastTop: 1,
  },
  { title: "Memory", series: [["In use", "memory_bytes"]], format: bytes, leastTop: 1e6 },
];

/** @param {import("../view.js").View} view */
export function traffic(view) {
  const charts = DESIGNS.map((design) => new Chart(design));
  const grid = element(
    "div.charts",
    {},
    charts.map((chart) => chart.element),
  );
  const title = element("h2");
  const trouble = element("div");

  function draw() {
    const { totals, failure, samples } = sampler;
    fill(
      title,
      totals ? [`Node ${totals.node} `, element("small.muted", {}, facts(totals))] : "Traffic",
    );
    fill(trouble, failure && notice("warn", `The charts have stopped: ${failure.message}`));
    trouble.hidden = !failure;
    grid.hidden = failure !== null && samples.length === 0;
    charts.forEach((chart) => chart.draw(samples));
  }

  sampler.addEventListener("sample", draw, { signal: view.signal });
  view.addEventListener("refresh", () => sampler.start());
  sampler.start();
  draw();
  return element("div.stack", {}, title, trouble, grid);
}

function facts({ shard_busy_seconds: shards, connections, memory_limit_bytes: limit }) {
  const parts = [counted(shards.length, "shard"), counted(connections, "connection")];
  return `· ${parts.join(" · ")} · memory limit ${bytes(limit)}`;
}
