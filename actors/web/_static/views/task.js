// One task: how it is doing, how it is set up, and its attempts.

import { get } from "../app/api.js";
import { href } from "../app/routes.js";
import { HOW_TO_EDIT, mayEdit, maySteer } from "../app/session.js";
import { durationChart } from "../charts/durations.js";
import { pipelineChart } from "../charts/pipeline.js";
import { stepsCard } from "../charts/steps.js";
import { h } from "../lib/dom.js";
import { capitalized, counted, duration } from "../lib/format.js";
import { plainText } from "../lib/text.js";
import { dayAndTime, inFull, spanOfDay } from "../lib/time.js";
import { attempts, evidence, loadAttempts } from "../parts/attempts.js";
import { groupButton, managingButtons, retryButton, taskButtons } from "../parts/buttons.js";
import { card, heading, notice } from "../parts/cards.js";
import { familyCard, loadFamily } from "../parts/family.js";
import { dayPicker } from "../parts/filters.js";
import { jobsCard, lastOutputCard, runCard } from "../parts/jobs.js";
import { ago, elapsed, jobLink, statusBadges, taskLink } from "../parts/labels.js";
import { editsCard, jsonCard, optionsCard, scheduleCard } from "../parts/setup.js";

const PLOTTED = 50;
const PAGE_SIZE = 10;
const RUNS_SHOWN = 10;

export const title = ({ filters }) => filters.id;

export async function load(route) {
  const { id, date, jobs: cursor } = route.filters;
  const part = (name, more) => get(`tasks/-/${name}`, { name: id, ...more });
  const task = await get("tasks/-", { name: id });
  const running = task.jobs.filter((job) => job.status === "running").slice(0, RUNS_SHOWN);
  const failedKey = task.last_error?.key;
  const [recent, page, jobs, failed, steps, family, pipeline, ...outputs] = await Promise.all([
    get("runs", { task_id: id, limit: PLOTTED }),
    loadAttempts(route, id, PAGE_SIZE),
    part("jobs", { limit: PAGE_SIZE, cursor }),
    failedKey && part("jobs", { key: failedKey }),
    part("steps"),
    loadFamily(task),
    task.in_pipeline && part("pipeline", spanOfDay(date)),
    ...running.map(({ key }) => part("output", { key })),
  ]);
  const runs = running.map((job, at) => [job, outputs[at].output]);
  const failedJob = failed?.items[0];
  return { task, recent: recent.items, page, jobs, failedJob, steps, family, pipeline, runs };
}

export function draw(
  { task, recent, page, jobs, failedJob, steps, family, pipeline, runs },
  route,
) {
  const [last] = recent;
  const hasLastOutput = runs.length === 0 && last?.output && last.key !== task.last_error?.key;
  const stepsJob = task.jobs.find((job) => job.attempt > 0);
  return [
    heading(nameAndStatus(task), task.description, taskButtons(task)),
    maySteer() && h("div.manage", managingButtons(task), !mayEdit() && h("small", HOW_TO_EDIT)),
    notices(task),
    pipeline &&
      card(
        { title: "Pipeline", aside: dayPicker("date", "Runs for") },
        pipelineChart(pipeline, route.filters),
      ),
    h(
      "div.split",
      h(
        "div.stack",
        hasLastOutput ? [lastOutputCard(last)] : runs.map((run) => runCard(...run)),
        task.last_error && lastFailure(task, failedJob),
        stepsCard(task.id, steps, stepsJob),
        jobsCard(task, jobs, route.filters),
        recent.length > 0 && card({ title: "Durations" }, durationChart(recent)),
        attempts(page, route),
      ),
      h(
        "div.stack",
        familyCard(task, family),
        editsCard(task),
        scheduleCard(task),
        optionsCard(task),
        jsonCard("Data", task.data),
        jsonCard("State", task.state),
      ),
    ),
  ];
}

function nameAndStatus(task) {
  const { id, started_at, node } = task;
  const run = started_at && h("small", " for ", elapsed(started_at), " on ", node);
  return [h("bdi", id), " ", statusBadges(task), run];
}

/** What the status alone does not say. */
function notices(task) {
  return [
    task.stopping && notice("warn", "It was asked to stop, and has not stopped yet."),
    task.group_paused &&
      notice("warn", "Its group is paused.", groupButton({ name: task.group, paused: true })),
    whyItWaits(task),
    task.problem && notice("bad", `${capitalized(plainText(task.problem))}.`),
    task.calls > 0 && notice("queued", ["It has ", callsLink(task), " to answer."]),
    task.actor && task.actor !== task.id && notice("", ["It is a call of ", taskLink(task.actor)]),
    task.overdue && notice("bad", overdue(task)),
    task.mail > 0 && notice("queued", `Waiting mail: ${counted(task.mail, "letter")}.`),
  ];
}

const callsLink = ({ id, calls }) =>
  h("a", { href: href("tasks", { actor: id }) }, counted(calls, "call"));

function whyItWaits(task) {
  switch (task.status) {
    case "suspended": {
      const sibling = task.suspended_by && [" for the failures of ", taskLink(task.suspended_by)];
      const words = ["Its supervisor has suspended it", sibling, ". It stays so until resumed."];
      return notice("bad", words);
    }
    case "missing":
      return notice("bad", `Its code cannot be imported: ${task.task}`);
    case "retired":
      return notice("warn", `The app ${task.app} no longer declares it.`);
    case "paused":
    case "retrying":
      return null;
    default:
      return task.waiting_for && notice("queued", `It waits for ${task.waiting_for}.`);
  }
}

function overdue({ overdue_after, last_success }) {
  const last = last_success ? `Its last was at ${inFull(last_success)}.` : "It has had none yet.";
  return `It should have a success every ${duration(overdue_after)}. ${last}`;
}

function lastFailure(task, job) {
  const { error, at, since } = task.last_error;
  const streak = task.failures > 1 ? `${counted(task.failures, "failure")} since` : "Failing since";
  const dates = h("span.muted", `${streak} ${dayAndTime(since)}, the last `, ago(at));
  return card(
    { title: "Last failure", aside: h("div.buttons", dates, retryButton(job)), tone: "bad" },
    h("p.inset.muted", "In the job for ", jobLink({ ...task.last_error, task_id: task.id })),
    error && h("p.cause", plainText(error)),
    h("div.evidence", evidence({ ...task.last_error, error: null })),
  );
}
