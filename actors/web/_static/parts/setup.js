// How a task is set up: its schedule, its options, and what differs from its declaration.

import { h } from "../lib/dom.js";
import { capitalized, duration } from "../lib/format.js";
import { isHeld } from "../lib/tasks.js";
import { indentedJson } from "../lib/text.js";
import { inFull } from "../lib/time.js";
import { resetButton } from "./buttons.js";
import { card, facts, verbatim } from "./cards.js";
import { due, groupLink } from "./labels.js";

const optional = (describe) => (value) => value != null && describe(value);

// The label of each option, and its value in words. One that gives false is not worth a line.
const OPTIONS = {
  task: ["Code", (name) => h("code", name)],
  group: ["Group", groupLink],
  owner: ["Owner", optional(String)],
  app: ["Declared by", optional((app) => `the app ${app}`)],
  priority: ["Priority", String],
  timeout: ["Timeout", (seconds) => (seconds === null ? "none" : duration(seconds))],
  retry: ["Retries", retries],
  limit: ["Limits", (limits) => limits.length > 0 && limits.map(limit).join("; ")],
  overdue_after: ["Overdue after", optional(duration)],
  idle: ["Instance dropped when idle for", optional(duration)],
  on_give_up: ["On giving up", optional((name) => h("code", name))],
  overlap: ["Overlap", String],
  catch_up: ["Catch up", String],
  max_late: ["Latest start", optional((seconds) => `${duration(seconds)} late`)],
  rerun: ["If cut off", (rerun) => (rerun ? "runs again" : "is given up")],
  keep_result: ["Results", (kept) => kept && "kept"],
  fresh: ["Instance", (fresh) => fresh && "new for each run"],
  process: ["Process", (own) => own && (own === "pool" ? "from the pool" : "its own")],
  enabled: ["Added", (enabled) => !enabled && "paused"],
};
const EDITABLE = {
  ...OPTIONS,
  schedule: ["Schedule", String],
  description: ["Description", optional(String)],
  data: ["Data", (data) => h("code", JSON.stringify(data))],
};

export function scheduleCard(task) {
  const { schedule, status, next_run, next_times } = task;
  const held = isHeld(task) || task.group_paused || status === "retired";
  const hold = ["suspended", "retired"].includes(status) ? status : "paused";
  const line = (time) => h("li", h("span", inFull(time)), !held && due(time));
  return card(
    { title: "Schedule" },
    h("p.inset", capitalized(schedule)),
    status === "retrying" &&
      next_run &&
      h("p.inset.muted", "The next attempt is due ", due(next_run)),
    next_times.length > 0 && [
      held && h("p.inset.muted", `While it is ${hold}, it does not run at these times.`),
      h("ol.times", { class: held && "held", "aria-label": "Next times" }, next_times.map(line)),
    ],
  );
}

export function optionsCard(task) {
  const pairs = Object.entries(OPTIONS).map(([name, [label, show]]) => [label, show(task[name])]);
  return card({ title: "Options" }, facts(Object.fromEntries(pairs)));
}

export function editsCard(task) {
  if (task.edited.length === 0) return null;
  function difference(name) {
    const [label, show] = EDITABLE[name] ?? [name, JSON.stringify];
    const [now, declared] = [task, task.declared].map((source) => show(source[name]) || "none");
    return [label, [h("p", now), h("p.muted", "declared: ", declared)]];
  }
  return card(
    { title: "Edited", aside: resetButton(task), tone: "warn" },
    facts(Object.fromEntries(task.edited.map(difference))),
  );
}

export function jsonCard(title, value) {
  return Object.keys(value).length > 0 && card({ title }, verbatim(title, indentedJson(value)));
}

function retries({ retries, delay, factor, max_delay, on }) {
  if (retries === 0) return "none";
  const growth = factor === 1 ? "" : `, then ×${factor} up to ${duration(max_delay)}`;
  const errors = on.join() === "Exception" ? "" : `; on ${on.join(", ")}`;
  return `${retries}, after ${duration(delay)}${growth}${errors}`;
}

function limit({ name, concurrency, rate, per }) {
  const bounds = [concurrency && `${concurrency} at once`, rate].filter(Boolean).join(" and ");
  return `${name}: ${bounds}${per ? ` for each ${per}` : ""}`;
}
