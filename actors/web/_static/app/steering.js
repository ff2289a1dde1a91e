// The changes that take no more than a click and a confirmation. Each returns what to tell the
// user, or nothing if they thought better of it.

import { counted } from "../lib/format.js";
import { confirmed } from "../parts/dialog.js";
import { get, post, postToTask, remove } from "./api.js";
import { currentRoute, go } from "./routes.js";

export async function pause(task) {
  await postToTask(task, "pause");
  return `Paused ${task.id}${task.status === "running" ? ". The run under way goes on" : ""}`;
}

export async function resume(task) {
  await postToTask(task, "resume");
  if (task.group_paused) return `${task.id} waits until its group ${task.group} is resumed`;
  return `Resumed ${task.id}`;
}

export async function runNow(task, details) {
  const { retried, note } = await postToTask(task, "run-now", details);
  if (note) return `${task.id}: ${note}`;
  return retried ? `Retrying ${task.id} now` : `Asked for a run of ${task.id}`;
}

export async function retryNow(task) {
  const { retried } = await postToTask(task, "retry-now");
  return retried ? `Retrying ${task.id} now` : `${task.id} has nothing to retry`;
}

export async function retryAll({ search, group, status }) {
  const consequence =
    "Each task in this filter that has given up, or waits for a retry, gets an attempt now. " +
    "That includes those on other pages. Paused ones wait until they are resumed.";
  if (!(await confirmed("Retry", "all failed tasks", consequence))) return;
  const { retried } = await post("retry-now", { search, group, status });
  return `Retrying ${counted(retried, "job")}`;
}

export async function interrupt(task) {
  const consequence = "Its current job ends, and is not retried. Its schedule goes on.";
  if (!(await confirmed("Interrupt", task.id, consequence))) return;
  // Naming the run spares one that has started while the question was open.
  const run = task.run ?? (await runStartedSince(task));
  const { stopped } = await postToTask(task, "interrupt", run ? { run } : undefined);
  if (stopped === false) return `Asked ${task.id} to stop. It has not stopped yet`;
  return `Interrupted ${task.id}`;
}

/** For a task that was shown as queued or retrying: the run that it was waiting for, if any. */
async function runStartedSince({ id, last_run }) {
  const task = await get("tasks/-", { name: id });
  if (task.last_run === last_run) return task.run;
  throw new Error("that run has ended already, so nothing was interrupted");
}

export async function reset(task) {
  const consequence = `These go back to what is declared: ${task.edited.join(", ")}.`;
  if (!(await confirmed("Reset", task.id, consequence))) return;
  await postToTask(task, "reset");
  return `Reset ${task.id} to its declaration`;
}

export async function removeTask(task) {
  const mail = task.mail > 0 ? ` Its ${counted(task.mail, "letter")} will be dropped.` : "";
  const consequence = `A run under way is cancelled.${mail} This cannot be undone.`;
  if (!(await confirmed("Remove", task.id, consequence))) return;
  await remove("tasks/-", { name: task.id });
  if (currentRoute().name === "task") go("tasks");
  return `Removed ${task.id}`;
}

export async function pauseGroup(name) {
  await post("groups/-/pause", { name });
  return `Paused the group ${name}`;
}

export async function resumeGroup(name) {
  const suspended = (await get("groups")).items.find((group) => group.name === name)?.suspended;
  if (suspended > 0) {
    const consequence = `This also revives its ${counted(suspended, "suspended task")}.`;
    if (!(await confirmed("Resume", name, consequence))) return;
  }
  await post("groups/-/resume", { name });
  return `Resumed the group ${name}`;
}
