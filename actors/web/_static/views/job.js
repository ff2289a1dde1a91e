// One job: its due time, its attempts and its steps.

import { ApiError, get } from "../app/api.js";
import { pipelineChart } from "../charts/pipeline.js";
import { stepsCard } from "../charts/steps.js";
import { h } from "../lib/dom.js";
import { inFull, spanOfInstant } from "../lib/time.js";
import { attemptDetails } from "../parts/attempts.js";
import { jobButtons } from "../parts/buttons.js";
import { card, heading, liveLog, notice } from "../parts/cards.js";
import { standing } from "../parts/jobs.js";
import { badge, progress, taskLink } from "../parts/labels.js";

const ATTEMPTS_SHOWN = 20;

export const title = ({ filters }) => `A job of ${filters.id}`;

export async function load({ filters: { id, key } }) {
  // The history outlasts a task that is removed.
  const ofTask = (part, more) =>
    get(`tasks/-${part}`, { name: id, ...more }).catch((error) => {
      if (error.status !== 404) throw error;
    });
  const [task, jobs, steps] = await Promise.all([
    ofTask(""),
    ofTask("/jobs", { key }),
    ofTask("/steps", { key }),
  ]);
  // After the job, so that one which has just ended is found here.
  const runs = await get("runs", { task_id: id, key, dropped: true, limit: ATTEMPTS_SHOWN });
  const job = jobs?.items[0];
  const due = (job ?? runs.items[0])?.scheduled_for;
  if (!due || !key) throw new ApiError(404, "there is no such job, or it is no longer kept");
  const [live, pipeline] = await Promise.all([
    job?.status === "running" && ofTask("/output", { key }),
    task?.in_pipeline && ofTask("/pipeline", spanOfInstant(due)),
  ]);
  return { id, job, due, runs, steps, pipeline, output: live?.output };
}

export function draw({ id, job, due, runs, steps, pipeline, output }) {
  const state = job?.stopping ? "stopping" : (job?.status ?? runs.items[0].outcome);
  const isIdle = job && !["running", "failed"].includes(job.status);
  const attempt = (run) =>
    card(
      { title: run.attempt ? `Attempt ${run.attempt}` : "Not started", aside: badge(run.outcome) },
      attemptDetails(run),
    );
  return [
    heading(
      [taskLink(id), " ", badge(state)],
      `The job for ${inFull(due)}`,
      job && jobButtons(job),
    ),
    isIdle && notice("queued", standing(job)),
    pipeline && card({ title: "Pipeline" }, pipelineChart(pipeline, { id })),
    steps && stepsCard(id, steps, job),
    job?.status === "running" &&
      card(
        { title: `Attempt ${job.attempt}`, aside: h("span.muted", "On ", job.node) },
        job.progress && h("div.inset", progress(job.progress)),
        output && liveLog("Live output", output, job.key),
      ),
    runs.items.map(attempt),
    runs.next && h("p.muted", "Earlier attempts are left out."),
  ];
}
