// What is worked out from a task's document.

import { capitalized, duration, number } from "./format.js";
import { plainText } from "./text.js";

export const isOneOf = (task, ...statuses) => statuses.includes(task.status);

export const isHeld = (task) => task.paused || isOneOf(task, "suspended");

export const canBeRetried = (task) =>
  task.status === "retrying" || (task.gave_up && !isOneOf(task, "retired", "running"));

/** Its status, and what else is true of it that the status hides. */
export function conditions(task) {
  const paused = task.paused || (task.group_paused && task.status === "running");
  return [
    ...new Set(
      [mainCondition(task), paused && "paused", task.overdue && "overdue"].filter(Boolean),
    ),
  ];
}

function mainCondition(task) {
  if (task.stopping) return "stopping";
  if (task.status === "running" && task.problem?.includes("its timeout")) return "hanging";
  if (task.status !== "waiting") return task.status;
  if (task.failures > 0 || task.gave_up || task.problem) return "failing";
  return task.overdue ? "overdue" : "waiting";
}

/** Why it needs attention. */
export function causeOf(task) {
  if (task.status === "missing") return `Its code cannot be imported: ${task.task}`;
  if (task.suspended_by) return `Suspended with its group, for failures of ${task.suspended_by}`;
  if (task.error) return plainText(task.error);
  if (task.problem) return capitalized(plainText(task.problem));
  if (task.overdue) return `No success for over ${duration(task.overdue_after)}`;
  return task.last_outcome === "lost" ? "Its run was cut off, and given up" : null;
}

export function progressInWords({ done, total, text }) {
  const count = total === null ? number(done) : `${number(done)} of ${number(total)}`;
  return text ? `${count} · ${text}` : count;
}
