// The changes that take no more than a click and a confirmation. Each returns what to tell the
// user, or nothing if they thought better of it.

import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { dayAndTime } from "../lib/time.js";
import { confirmed, openForm } from "../parts/dialog.js";
import { toast } from "../parts/toast.js";
import { get, post, postToTask, remove, request } from "./api.js";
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

export async function retryJob({ task_id: id, key, scheduled_for }) {
  const { retried } = await postToTask({ id }, "retry-now", { key });
  const which = `${id} for ${dayAndTime(scheduled_for)}`;
  return retried ? `Retrying ${which}` : `${which} has nothing to retry`;
}

export async function cancelJob({ task_id: id, key, scheduled_for, status, attempt }) {
  const which = `${id} for ${dayAndTime(scheduled_for)}`;
  const consequence =
    status === "failed"
      ? "It is dropped, and can no longer be retried."
      : "This job ends, and is not retried. The task's other jobs go on.";
  if (!(await confirmed(status === "failed" ? "Drop" : "End", which, consequence))) return;
  const named = status === "running" ? { run: `${key}/${attempt}` } : { key };
  const { stopped, found } = await postToTask({ id }, "interrupt", named);
  if (found === false) return `${which} had ended already`;
  return stopped === false ? `Asked ${which} to stop. It has not stopped yet` : `Ended ${which}`;
}

export async function retryAll({ filters, what }) {
  const consequence = `Each job ${what} gets one more attempt now. Paused ones wait to be resumed.`;
  const answer = await forAll("retry-all", filters, "Retry", consequence);
  return answer && `Retrying ${counted(answer.retried, "job")}`;
}

export async function cancelAll({ filters, what }) {
  const consequence =
    `The jobs ${what} end, also those that run. One-shots are removed with their data and ` +
    "results, and other tasks stay. This cannot be undone.";
  const answer = await forAll("cancel-all", filters, "End", consequence);
  return answer && `Ended ${counted(answer.cancelled, "job")}`;
}

async function forAll(route, filters, verb, consequence) {
  // With no time limit, since very many jobs take a while.
  const send = async (more) => (await request("POST", route, { ...filters, ...more }, {})).json();
  const { count } = await send({ dry_run: true });
  if (count === 0) return toast("There is no such job now");
  return openForm({
    title: `${verb} ${counted(count, "job")}?`,
    verb,
    danger: true,
    content: () => h("p.muted", consequence),
    submit: () => send(),
  });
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
  const calls = task.calls > 0 ? ` Its ${counted(task.calls, "call")} will be cancelled.` : "";
  const steps = task.in_pipeline ? (await get("tasks/-/pipeline", { name: task.id })).steps : [];
  const names = steps.filter(({ after }) => after.includes(task.id)).map(({ id }) => id);
  const followers = names.length > 0 ? ` These come after it: ${names.join(", ")}.` : "";
  const consequence = `A run under way is cancelled.${mail}${calls}${followers} This cannot be undone.`;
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
