// Recent and coming runs, one lane a task.

import { h } from "../lib/dom.js";
import { counted, duration, percent } from "../lib/format.js";
import { inBrief, outcomesAmong } from "../lib/runs.js";
import { dayAndTime, secondsBetween } from "../lib/time.js";
import { taskLink } from "../parts/labels.js";
import { legend } from "./bars.js";

export function timelineChart(timeline) {
  const { start, now, end, lanes, more } = timeline;
  const third = secondsBetween(now, end); // "now" is two thirds of the way along
  const ticks = [`−${duration(2 * third)}`, `−${duration(third)}`, "now", `+${duration(third)}`];
  const seen = outcomesAmong(lanes.flatMap((lane) => lane.runs));
  const cutShort = lanes.some((lane) => lane.known_since !== start);
  return [
    h(
      "div.timeline",
      lanes.map((lane) =>
        h("div.lane", { key: lane.id }, taskLink(lane.id), track(lane, timeline)),
      ),
      h(
        "div.ticks",
        { "aria-hidden": "true" },
        ticks.map((tick) => h("span", tick)),
      ),
    ),
    legend([
      ...[...seen, "running", "coming"].map((kind) => [kind, kind]),
      ...(cutShort ? [["unknown", "too many to draw"]] : []),
      ...(more ? [["note", `Showing ${counted(lanes.length, "task")}`]] : []),
    ]),
  ];
}

function track({ runs, running_since, coming, coming_until, known_since }, { start, now, end }) {
  const share = (instant) =>
    Math.max(secondsBetween(start, instant), 0) / secondsBetween(start, end);
  function mark(kind, from, to, title) {
    const style = { left: percent(share(from)), width: percent(share(to) - share(from)) };
    return h("i", { class: kind, title, style });
  }
  const failures = runs.filter((run) => run.outcome === "failed").length;
  const toCome = `${coming_until ? "over " : ""}${coming.length} coming`;
  const label = `${counted(runs.length, "run")}, ${failures} failed, ${toCome}`;
  return h(
    "div.track",
    { role: "img", "aria-label": label },
    known_since !== start && mark("unknown", start, known_since),
    runs
      .toReversed()
      .map((run) => mark(run.outcome, run.started_at, run.finished_at, inBrief(run))),
    running_since &&
      mark("running", running_since, now, `Running since ${dayAndTime(running_since)}`),
    coming_until
      ? mark("coming often", coming[0], coming_until, "Due too often to draw each time")
      : coming.map((time) => mark("coming", time, time, `Due ${dayAndTime(time)}`)),
  );
}
