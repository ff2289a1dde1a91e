// The small things that stand for a task, a status or a time.

import { href } from "../app/routes.js";
import { h } from "../lib/dom.js";
import { roughly } from "../lib/format.js";
import { conditions, progressInWords } from "../lib/tasks.js";
import { dayAndTime, inFull, secondsSince } from "../lib/time.js";

export const nothing = h("span.muted", "–");

// bdi, so that a right-to-left id does not reorder the words around it.
export const taskLink = (id) =>
  h("a.name", { href: href("task", { id }), title: id }, h("bdi", id));

/** For a job or one of its runs, by its due time. */
export function jobLink({ task_id: id, key, scheduled_for }) {
  const text = time(scheduled_for, dayAndTime(scheduled_for));
  return key ? h("a", { href: href("job", { id, key }) }, text) : text;
}

export const groupLink = (group) => h("a", { href: href("tasks", { group }) }, h("bdi", group));

/** A status or an outcome. */
export const badge = (word) => h("span.badge", { class: word }, word);

export const statusBadges = (task) => h("span.badges", conditions(task).map(badge));

export function progress(report) {
  const words = progressInWords(report);
  const bar = { value: report.done, max: report.total, "aria-label": "Progress" };
  return h("div.progress", report.total > 0 && h("progress", bar), h("small", words));
}

const time = (instant, text) => h("time", { datetime: instant, title: inFull(instant) }, text);

export function ago(instant) {
  const seconds = secondsSince(instant);
  return time(instant, seconds < 1 ? "just now" : `${roughly(seconds)} ago`);
}

export function due(instant) {
  const late = secondsSince(instant);
  if (late < -0.5) return time(instant, `in ${roughly(-late)}`);
  return time(instant, late < 3 ? "now" : `${roughly(late)} late`);
}

export const elapsed = (instant) => time(instant, roughly(Math.max(secondsSince(instant), 0)));

/** The API gives them newest first; they are drawn as time runs. */
export function outcomeStrip(outcomes) {
  const label = `Newest first: ${outcomes.join(", ")}`;
  const marks = outcomes.toReversed().map((outcome) => h("i", { class: outcome }));
  return h("span.strip", { role: "img", "aria-label": label, title: label }, marks);
}
