// What is worked out from a run's record.

import { duration } from "./format.js";
import { dayAndTime, secondsBetween } from "./time.js";

export const OUTCOMES = ["succeeded", "failed", "lost", "cancelled", "snoozed"];
export const DROPPED = ["skipped", "missed"];

export const wasDropped = (run) => DROPPED.includes(run.outcome);

export const outcomesAmong = (runs) =>
  OUTCOMES.filter((outcome) => runs.some((run) => run.outcome === outcome));

export const lengthOf = (run) => Math.max(secondsBetween(run.started_at, run.finished_at), 0);

export const inBrief = (run) =>
  `${dayAndTime(run.started_at)}: ${run.outcome} after ${duration(lengthOf(run))}`;
