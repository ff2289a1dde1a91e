// How long a task's last attempts took.

import { counted, duration } from "../lib/format.js";
import { inBrief, lengthOf, outcomesAmong } from "../lib/runs.js";
import { dayAndTime } from "../lib/time.js";
import { barChart, legend, roundUp } from "./bars.js";

const SHORTEST_SCALE = 0.002;

/** The runs come newest first. */
export function durationChart(runs) {
  const lengths = runs.map(lengthOf).sort((a, b) => a - b);
  const middle = (lengths.length - 1) / 2;
  const median = (lengths[Math.floor(middle)] + lengths[Math.ceil(middle)]) / 2;
  const longest = lengths.at(-1);
  const summary = `Median ${duration(median)}, longest ${duration(longest)}`;
  const seen = outcomesAmong(runs);
  return [
    barChart({
      label: `Durations of the last ${counted(runs.length, "attempt")}. ${summary}`,
      bars: runs.toReversed().map(bar),
      top: scaleFor(Math.max(longest, SHORTEST_SCALE)),
      formatValue: duration,
      ticks: [...new Set([runs.at(-1), runs[0]])].map((run) => dayAndTime(run.started_at)),
    }),
    legend([...seen.map((outcome) => [outcome, outcome]), ["note", summary]]),
  ];
}

const bar = (run) => ({ title: inBrief(run), parts: [[run.outcome, lengthOf(run)]] });

function scaleFor(seconds) {
  const unit = [3600, 60].find((size) => seconds > size) ?? 1;
  return roundUp(seconds / unit) * unit;
}
