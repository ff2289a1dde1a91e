// Runs beside the schedule: one with other data or for another time, or many for a past span.

import { postToTask } from "../app/api.js";
import { runNow } from "../app/steering.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { BROWSER_ZONE, inZone } from "../lib/time.js";
import { confirmed, openForm } from "../parts/dialog.js";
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
  const zone = task.tz ?? BROWSER_ZONE;
  const about =
    `One run for each time of its schedule (${task.schedule}) on these days, oldest first. ` +
    `They are whole days in ${zone}, and times that are still to come are left out.`;
  const send = ({ start, end }, more) =>
    postToTask(task, "backfill", { start, end, tz: zone, ...more });

  async function submit(values) {
    const { count, times } = await send(values, { dry_run: true });
    if (count === 0) throw new Error("its schedule has no time on these days");
    const span = `For ${times.map((time) => inZone(time, zone)).join(" to ")}.`;
    const runs = `${counted(count, "run")} of ${task.id}`;
    if (!(await confirmed("Queue", runs, span))) throw new Error("nothing was queued");
    const { keys } = await send(values);
    return `Queued ${counted(keys.length, "run")} of ${task.id}`;
  }

  return openForm({
    title: ["Backfill ", h("bdi", task.id)],
    verb: "Backfill",
    content: (form) => [
      h("p.muted", about),
      fieldGroup(
        null,
        timeField(form, "start", { label: "From", type: "date", required: true }),
        timeField(form, "end", { label: "To", type: "date", required: true }),
      ),
    ],
    submit,
  });
}
