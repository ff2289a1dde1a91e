// One task: how it is doing, how it is set up, and its attempts.

import { get } from "../app/api.js";
import { HOW_TO_EDIT, mayEdit, maySteer } from "../app/session.js";
import { durationChart } from "../charts/durations.js";
import { pipelineChart } from "../charts/pipeline.js";
import { h } from "../lib/dom.js";
import { counted, duration } from "../lib/format.js";
import { plainText } from "../lib/text.js";
import { dayAndTime, inFull, spanOfDay } from "../lib/time.js";
import { attempts, evidence, loadAttempts } from "../parts/attempts.js";
import { groupButton, managingButtons, retryButton, taskButtons } from "../parts/buttons.js";
import { card, heading, log, notice } from "../parts/cards.js";
import { dayPicker } from "../parts/filters.js";
import { ago, elapsed, progress, statusBadges, taskLink } from "../parts/labels.js";
import { editsCard, jsonCard, optionsCard, scheduleCard } from "../parts/setup.js";

const PLOTTED = 50;
const PAGE_SIZE = 10;

export const title = ({ filters }) => filters.id;

export async function load(route) {
  const { id, date } = route.filters;
  const task = await get("tasks/-", { name: id });
  const [recent, page, live, pipeline] = await Promise.all([
    get("runs", { task_id: id, limit: PLOTTED }),
    loadAttempts(route, id, PAGE_SIZE),
    task.status === "running" && get("tasks/-/output", { name: id }),
    task.in_pipeline && get("tasks/-/pipeline", { name: id, ...spanOfDay(date) }),
  ]);
  return { task, recent: recent.items, page, output: live.output, pipeline };
}

export function draw({ task, recent, page, output, pipeline }, route) {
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
        (task.progress || output) && currentRun(task, output),
        task.last_error && lastFailure(task),
        recent.length > 0 && card({ title: "Durations" }, durationChart(recent)),
        attempts(page, route),
      ),
      h(
        "div.stack",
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
    task.overdue && notice("bad", overdue(task)),
    task.mail > 0 && notice("queued", `Waiting mail: ${counted(task.mail, "letter")}.`),
  ];
}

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

function currentRun(task, output) {
  return card(
    { title: "This run", aside: h("span.muted", `Started ${dayAndTime(task.started_at)}`) },
    task.progress && h("div.inset", progress(task.progress)),
    output && log("Live output", output),
  );
}

function lastFailure(task) {
  const { error, at, since } = task.last_error;
  const streak = task.failures > 1 ? `${counted(task.failures, "failure")} since` : "Failing since";
  const dates = h("span.muted", `${streak} ${dayAndTime(since)}, the last `, ago(at));
  return card(
    { title: "Last failure", aside: h("div.buttons", dates, retryButton(task)), tone: "bad" },
    error && h("p.cause", plainText(error)),
    h("div.evidence", evidence({ ...task.last_error, error: null })),
  );
}
