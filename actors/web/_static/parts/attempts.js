// A page of attempts and dropped jobs, each of which unfolds to its traceback and output.

import { redraw } from "../app/changes.js";
import { getPage } from "../app/paging.js";
import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { DROPPED, OUTCOMES, lengthOf, wasDropped } from "../lib/runs.js";
import { plainText } from "../lib/text.js";
import { dayAndTime, inFull, spanOfDay } from "../lib/time.js";
import { card, empty, facts, log } from "./cards.js";
import { dayPicker, dropdown, pager, searchBox } from "./filters.js";
import { icon } from "./icons.js";
import { badge, jobLink, taskLink } from "./labels.js";

/** Seconds. A start that is less late than this is not pointed out. */
const NOTABLY_LATE = 1;

// While one is unfolded the page is held, or new runs would push it away from its reader.
let held = null; // { page, unfolded }

addEventListener("hashchange", () => (held = null));

const keyOf = (run) =>
  [run.task_id, run.key, run.scheduled_for, run.started_at, run.attempt, run.outcome].join(" ");

export function loadAttempts(route, task_id, limit) {
  const { outcome, day } = route.filters;
  const { since: due_since, until: due_until } = spanOfDay(day);
  return getPage("runs", { task_id, outcome, due_since, due_until, dropped: true, limit }, route);
}

export function attempts(latest, route, { withTask = false } = {}) {
  const page = held?.page ?? latest;
  const { outcome, day, task_id } = route.filters;
  const options = [...OUTCOMES, ...DROPPED];
  const aside = h(
    "div.buttons",
    held && h("span.muted", "Held while you read"),
    withTask && searchBox("task_id", "A task's whole id"),
    dayPicker("day", "Day due"),
    dropdown("outcome", { label: "Outcome", all: "Any outcome", options }),
  );
  const rows = page.items.map((run) => attempt(run, page, withTask));
  const none = outcome || day || task_id ? "No attempt matches" : "No attempts yet";
  return card(
    { title: "Attempts", aside },
    pager(route, page.next),
    rows.length > 0
      ? h("ol.attempts", { class: withTask && "with-task" }, rows)
      : empty(none, "Each shows here as it ends."),
  );
}

function attempt(run, page, withTask) {
  const key = keyOf(run);
  const unfolded = held?.unfolded.has(key) ?? false;
  const time = wasDropped(run) ? run.scheduled_for : run.finished_at;
  return h(
    "li",
    { key },
    h(
      "button.summary",
      { "aria-expanded": String(unfolded), onclick: () => toggle(key, page) },
      icon("chevron"),
      badge(run.outcome),
      withTask && h("bdi.name", run.task_id),
      gist(run),
      h("span.length", !wasDropped(run) && duration(lengthOf(run))),
      h("time", { datetime: time, title: inFull(time) }, dayAndTime(time)),
    ),
    unfolded && attemptDetails(run, withTask),
  );
}

function gist(run) {
  const { late, error, attempt } = run;
  return h(
    "span.gist",
    late >= NOTABLY_LATE && h("span.remark.warn", `${duration(late)} late `),
    attempt > 1 && h("span.remark", `attempt ${attempt} `),
    error ? plainText(error) : whyCancelled(run),
  );
}

const whyCancelled = ({ outcome, reason }) =>
  outcome === "cancelled" && `It ${reason ?? "was cut off by a shutdown or a restart"}`;

function toggle(key, page) {
  held ??= { page, unfolded: new Set() };
  if (!held.unfolded.delete(key)) held.unfolded.add(key);
  if (held.unfolded.size === 0) held = null;
  redraw();
}

export function attemptDetails(run, withTask) {
  const whose = { Task: withTask && taskLink(run.task_id), Due: jobLink(run) };
  if (wasDropped(run)) {
    return h("div.details", facts({ ...whose, Dropped: inFull(run.finished_at), Why: run.error }));
  }
  return h(
    "div.details",
    facts({
      ...whose,
      Started: inFull(run.started_at),
      Ended: inFull(run.finished_at),
      "Late by": run.late != null && duration(Math.max(run.late, 0)),
      Attempt: run.attempt,
      Node: run.node,
      Why: whyCancelled(run),
    }),
    evidence(run),
  );
}

/** Output comes first: where there is some, as from a command, it tells the most. */
export function evidence({ output, traceback, error }) {
  const block = (name, text) => text && [h("h3", name), log(name, text)];
  return [
    block("Output", output),
    traceback ? block("Traceback", traceback) : block("Error", error),
  ];
}
