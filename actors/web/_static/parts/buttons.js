// The buttons that change a task or a group. A reader gets none.

import { reload } from "../app/changes.js";
import { HOW_TO_EDIT, mayEdit, maySteer } from "../app/session.js";
import * as steering from "../app/steering.js";
import { backfill, runWith } from "../forms/extra-runs.js";
import { sendLetter } from "../forms/letter.js";
import { copyTask, editTask } from "../forms/task.js";
import { h } from "../lib/dom.js";
import { canBeRetried, isHeld, isOneOf } from "../lib/tasks.js";
import { dayAndTime } from "../lib/time.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

const ifRetired = (task) =>
  isOneOf(task, "retired") && "It is retired: its app no longer declares it";
const ifNotEditable = () => !mayEdit() && HOW_TO_EDIT;
const ifNoExtraRuns = (task) => ifNotEditable() || ifRetired(task);

// An action's `obstacle` says why it cannot be taken now, if it cannot.
const PAUSE = {
  label: "Pause",
  icon: "pause",
  act: steering.pause,
  obstacle: (task) => isOneOf(task, "done", "failed", "retired") && "It has no runs to come",
};
const RESUME = { label: "Resume", icon: "resume", act: steering.resume };
const RUN_NOW = { label: "Run now", icon: "bolt", act: steering.runNow, obstacle: ifRetired };
const RETRY_NOW = { label: "Retry now", icon: "again", act: steering.retryNow };
const INTERRUPT = {
  label: "Interrupt",
  icon: "stop",
  act: steering.interrupt,
  obstacle(task) {
    if (task.jobs.filter((job) => job.started_at).length > 1) return "Cancel one run on its page";
    const isAtWork = isOneOf(task, "running", "queued", "retrying");
    return !(isAtWork || task.jobs.some((job) => job.waiting_for)) && "Nothing is under way";
  },
};
const REMOVE = {
  label: "Remove",
  icon: "bin",
  act: steering.removeTask,
  obstacle: (task) =>
    task.app !== null && task.status !== "retired" && "Its app declares it: pause it instead",
};
const EDIT = { label: "Edit", icon: "pencil", act: editTask, obstacle: ifNotEditable };
const COPY = { label: "New like this", icon: "plus", act: copyTask, obstacle: ifNotEditable };
const RUN_WITH = { label: "Run with…", icon: "sliders", act: runWith, obstacle: ifNoExtraRuns };
const BACKFILL = { label: "Backfill", icon: "calendar", act: backfill, obstacle: ifNoExtraRuns };
const RESET = { label: "Reset", icon: "again", act: steering.reset, obstacle: ifNotEditable };
const RETRY_JOB = { label: "Retry", icon: "again", act: steering.retryJob };
const CANCEL_JOB = { label: "Cancel", icon: "stop", act: steering.cancelJob };
const RETRY_ALL = { label: "Retry all", icon: "again", act: steering.retryAll };
const CANCEL_ALL = { label: "Cancel all", icon: "stop", act: steering.cancelAll };
const SEND_LETTER = {
  label: "Send a letter",
  icon: "plus",
  act: sendLetter,
  obstacle: ifNotEditable,
};
const PAUSE_GROUP = { label: "Pause group", icon: "pause", act: steering.pauseGroup };
const RESUME_GROUP = { label: "Resume group", icon: "resume", act: steering.resumeGroup };

const underWay = new Set(); // the names of the buttons whose action has not ended

/** Always the same four, so that none moves under the pointer when the status changes. */
export function taskButtons(task, { compact = false } = {}) {
  const actions = [isHeld(task) ? RESUME : PAUSE, RUN_NOW, INTERRUPT, REMOVE];
  const buttons = actions.map((action) => taskButton(action, task));
  return h("div.buttons", { class: compact && "compact" }, buttons);
}

export function managingButtons(task) {
  const buttons = [EDIT, RUN_WITH, BACKFILL, COPY].map((action) => taskButton(action, task));
  return h("div.buttons", buttons);
}

/** The one that is most likely to put a task right. */
export function remedyButton(task) {
  if (isHeld(task)) return taskButton(RESUME, task);
  if (task.problem && !canBeRetried(task)) return null;
  // In a pipeline, or with no time of its own, a new run would not stand for the one that failed.
  const isOnlyRepair = task.status === "retrying" || task.in_pipeline || !task.next_run;
  return taskButton(canBeRetried(task) && isOnlyRepair ? RETRY_NOW : RUN_NOW, task);
}

const nameOf = (job) => `${job.task_id} for ${dayAndTime(job.scheduled_for)}`;

export const retryButton = (job) => job?.can_retry && button(RETRY_JOB, job, nameOf(job));

export function jobButtons(job) {
  return h("div.buttons", retryButton(job), !job.stopping && button(CANCEL_JOB, job, nameOf(job)));
}

export const letterButton = (id, topic) => button(SEND_LETTER, { id, topic }, `to ${id}`);

export const resetButton = (task) => taskButton(RESET, task);

/** `what` goes on from "the jobs". */
export const retryAllButton = (filters, what) => button(RETRY_ALL, { filters, what }, what);

export const cancelAllButton = (filters, what) => button(CANCEL_ALL, { filters, what }, what);

export function retryFailedButton(filters) {
  const subject = {
    filters: { ...filters, has_error: true },
    what: "of these tasks that has failed",
  };
  return button({ ...RETRY_ALL, label: "Retry all failed" }, subject, "tasks");
}

export const groupButton = ({ name, paused }) =>
  button(paused ? RESUME_GROUP : PAUSE_GROUP, name, name);

const taskButton = (action, task) => button(action, task, task.id);

function button(action, subject, subjectName) {
  if (!maySteer()) return null;
  const name = `${action.label} ${subjectName}`;
  const obstacle = action.obstacle?.(subject);
  function onclick({ detail: clicks }) {
    // By the second half of a double click, another button may be under the pointer.
    if (clicks > 1 || underWay.has(name)) return;
    if (obstacle) toast(obstacle);
    else perform(action, subject, name);
  }
  const props = {
    "aria-label": name,
    // Not `disabled`, which would drop the focus and could not say why.
    "aria-disabled": obstacle && "true",
    title: obstacle ? `${action.label}: ${obstacle}` : action.label,
    onclick,
    onkeydown: ({ key, repeat }) => !(key === "Enter" && repeat),
  };
  return h("button", props, icon(action.icon), h("span", action.label));
}

async function perform(action, subject, name) {
  underWay.add(name);
  try {
    const message = await action.act(subject);
    if (message) toast(message);
  } catch (error) {
    toast(`That did not work: ${error.message}`, { bad: true });
  }
  underWay.delete(name);
  reload();
}
