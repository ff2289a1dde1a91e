// Runs beside the schedule: one with other data or for another time, or many for a past span.

import { postToTask } from "../app/api.js";
import { runNow } from "../app/steering.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { BROWSER_ZONE } from "../lib/time.js";
import { openForm } from "../parts/dialog.js";
import { dataField, dataValues, overlaidData } from "./data.js";
import { fieldGroup, timeField } from "./fields.js";

const instant = (localTime) => (localTime ? new Date(localTime).toISOString() : undefined);

export function runWith(task) {
  const hint = `In your zone, ${BROWSER_ZONE}. Leave it empty for now.`;
  return openForm({
    title: ["Run ", h("bdi", task.id)],
    verb: "Run",
    values: dataValues(task),
    content: (form) => [
      h("p.muted", "One extra run, which starts now. The task stays as it is."),
      fieldGroup(
        null,
        timeField(form, "time", { label: "For the time", hint, wide: true }),
        dataField(form, "What you change is laid over the task's own data."),
      ),
    ],
    submit: (values) =>
      runNow(task, { scheduled_for: instant(values.time), data: overlaidData(values, task) }),
  });
}

export function backfill(task) {
  const about =
    `One run for each time of its schedule (${task.schedule}) in this span, oldest first. ` +
    `Both ends count, and are in your zone, ${BROWSER_ZONE}.`;
  return openForm({
    title: ["Backfill ", h("bdi", task.id)],
    verb: "Backfill",
    content: (form) => [
      h("p.muted", about),
      fieldGroup(
        null,
        timeField(form, "start", { label: "From", required: true }),
        timeField(form, "end", { label: "To", required: true }),
      ),
    ],
    async submit({ start, end }) {
      const span = { start: instant(start), end: instant(end) };
      const { keys } = await postToTask(task, "backfill", span);
      if (keys.length === 0) throw new Error("its schedule has no time in this span");
      return `Queued ${counted(keys.length, "run")} of ${task.id}`;
    },
  });
}
