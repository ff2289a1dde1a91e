// The durable calls of a job, as a timeline.

import { h } from "../lib/dom.js";
import { counted, duration, percent } from "../lib/format.js";
import { plainText } from "../lib/text.js";
import { inFull, secondsBetween, secondsSince } from "../lib/time.js";
import { letterButton } from "../parts/buttons.js";
import { card } from "../parts/cards.js";
import { badge, due, taskLink } from "../parts/labels.js";

const WAITS = ["sleep", "receive", "call", "map"];

/** `job` is missing once it has succeeded. */
export function stepsCard(taskId, { items, earlier }, job) {
  if (items.length === 0) return null;
  const isOpen = job !== undefined && job.status !== "failed";
  const start = items[0].started_at;
  const offset = (instant) => secondsBetween(start, instant);
  const endOf = ({ kind, started_at, finished_at }) =>
    finished_at
      ? offset(finished_at)
      : isOpen && kind !== "undo"
        ? secondsSince(start)
        : offset(started_at);
  const whole = Math.max(...items.map(endOf), 0.001);

  function row(step, index) {
    const state = stateOf(step, isOpen);
    const [from, to] = [offset(step.started_at), endOf(step)];
    const style = { left: percent(from / whole), width: percent(Math.max(to - from, 0) / whole) };
    return h(
      "li",
      { key: index + earlier },
      badge(state),
      h(
        "div.gist",
        h("bdi.name", step.name),
        step.name !== step.kind && h("small", ` ${step.kind}`),
      ),
      h("div.span", { title: inFull(step.started_at) }, h("i", { class: state, style })),
      h("span.muted", state !== "noted" && duration(Math.max(to - from, 0))),
      h("div.outcome", outcome(taskId, step, state)),
    );
  }

  const aside = earlier > 0 && h("span.muted", `${counted(earlier, "earlier step")} left out`);
  return card({ title: "Steps", aside }, h("ol.rows.steps", items.map(row)));
}

function stateOf({ kind, error, finished_at }, isOpen) {
  if (error) return finished_at || !isOpen ? "failed" : "retrying";
  if (finished_at) return "succeeded";
  if (kind === "undo") return "noted";
  if (!isOpen) return "cancelled";
  return WAITS.includes(kind) ? "waiting" : "running";
}

function outcome(taskId, { kind, name, result, error, due_at, children }, state) {
  const isWaiting = state === "waiting" || state === "retrying";
  return [
    error && h("code.cause", plainText(error)),
    result != null && h("code", JSON.stringify(result)),
    isWaiting && due_at && h("span.muted", "Until ", inFull(due_at), ", ", due(due_at)),
    children.map(taskLink),
    isWaiting && kind === "receive" && letterButton(taskId, name === kind ? "" : name),
  ];
}
