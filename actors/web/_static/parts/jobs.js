// A task's jobs: those that run, each by itself, and those that wait or were given up.

import { href } from "../app/routes.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { dayAndTime } from "../lib/time.js";
import { cancelAllButton, jobButtons } from "./buttons.js";
import { card, liveLog } from "./cards.js";
import { badge, due, jobLink, progress } from "./labels.js";

export function runCard(job, output) {
  const when = h("span.muted", "For ", jobLink(job), `, started ${dayAndTime(job.started_at)}`);
  return card(
    { title: "This run", key: job.key, aside: h("div.buttons", when, jobButtons(job)) },
    job.progress && h("div.inset", progress(job.progress)),
    output && liveLog("Live output", output, job.key),
  );
}

/** It takes the place of the run's own card, so that the output stays where it is being read. */
export function lastOutputCard(run) {
  const aside = h("div.buttons", h("span.muted", "For ", jobLink(run)), badge(run.outcome));
  return card({ title: "Last run", key: run.key, aside }, liveLog("Output", run.output, run.key));
}

export function jobsCard(task, { items, next }, filters) {
  const others = items.filter((job) => job.status !== "running");
  if (others.length === 0 && !filters.jobs) return null;
  const unfinished = others.filter((job) => job.status !== "failed");
  const page = (text, jobs) => h("a", { href: href("task", { ...filters, jobs }) }, text);
  const aside = h(
    "div.buttons",
    filters.jobs && page("First"),
    next && page("More", next),
    unfinished.length > 1 && cancelAllButton({ id: task.id }, `of ${task.id}`),
  );
  return card({ title: "Jobs", aside }, h("ul.rows.jobs", others.map(row)));
}

function row(job) {
  return h(
    "li",
    { key: job.key },
    badge(job.status),
    jobLink(job),
    h("span.gist.muted", standing(job)),
    jobButtons(job),
  );
}

export function standing({ status, attempt, waiting_for, next_run }) {
  if (waiting_for) return `Waits for ${waiting_for}`;
  if (status === "failed")
    return attempt > 0 ? `After ${counted(attempt, "attempt")}` : "Never ran";
  return next_run ? [attempt > 0 ? "Next attempt " : "Due ", due(next_run)] : "Waits for its turn";
}
