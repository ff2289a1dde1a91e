// What is failing, what is running and what comes next.

import { get } from "../app/api.js";
import { href } from "../app/routes.js";
import { hasScheduler, serverStatus } from "../app/session.js";
import { activityChart } from "../charts/activity.js";
import { timelineChart } from "../charts/timeline.js";
import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { causeOf } from "../lib/tasks.js";
import { remedyButton } from "../parts/buttons.js";
import { card, empty, meter } from "../parts/cards.js";
import { errorList } from "../parts/errors.js";
import { segments } from "../parts/filters.js";
import { icon } from "../parts/icons.js";
import { ago, due, elapsed, progress, statusBadges, taskLink } from "../parts/labels.js";

const RANGES = { "10m": "10 min", "1h": "1 h", "24h": "24 h", "7d": "7 d" };

export const title = () => "Overview";

export const load = ({ filters }) => get("overview", { range: filters.range });

export function draw(overview) {
  const { activity, timeline } = overview;
  return [
    h("h1.unseen", "Overview"),
    tiles(overview),
    errors(overview),
    attention(overview),
    h(
      "div.split",
      card(
        { title: "Runs", aside: segments("range", RANGES, activity.range) },
        activityChart(activity),
      ),
      running(overview),
      card(
        { title: "Timeline" },
        timeline.lanes.length > 0 ? timelineChart(timeline) : empty("No recent or coming runs"),
      ),
      upNext(overview),
    ),
  ];
}

function tiles({ counts, failing }) {
  const { in_use, concurrency } = serverStatus() ?? {};
  const total = Object.values(counts).reduce((sum, count) => sum + count);
  const tile = (name, filters, value, note, tone) =>
    h(
      "a.tile",
      { href: href("tasks", filters), class: tone },
      h("span", name),
      h("b", value),
      note,
    );
  const note = (text) => h("small", text);
  return h(
    "div.tiles",
    tile(
      "Failing",
      { has_error: true },
      number(failing),
      note(`of ${counted(total, "task")}`),
      failing > 0 && "bad",
    ),
    tile(
      "Suspended",
      { status: "suspended" },
      number(counts.suspended),
      note(`${number(counts.paused)} paused`),
      counts.suspended > 0 && "bad",
    ),
    hasScheduler()
      ? tile(
          "Capacity in use",
          { status: "running" },
          [number(in_use), note(` of ${number(concurrency)}`)],
          meter(in_use, concurrency),
        )
      : tile("Running", { status: "running" }, number(counts.running), note("on all nodes")),
    tile(
      "Queued",
      { status: "queued" },
      number(counts.queued),
      note(`${number(counts.retrying)} to be retried`),
    ),
  );
}

function errors({ errors, kinds }) {
  const aside = h("a", { href: href("errors") }, `All ${counted(kinds, "kind")}`);
  return errors.length > 0 && card({ title: "Errors", aside }, errorList(errors));
}

function attention({ trouble, attention, errors }) {
  if (trouble.length === 0) {
    if (errors.length > 0) return null;
    return h("p.all-clear", icon("tick"), "Nothing is failing, suspended or overdue.");
  }
  const aside = h("a", { href: href("tasks", { attention: true }) }, `All ${number(attention)}`);
  return card({ title: "Needs attention", aside }, h("ul.trouble", trouble.map(troubled)));
}

function troubled(task) {
  const cause = causeOf(task);
  return h(
    "li",
    { key: task.id },
    statusBadges(task),
    taskLink(task.id),
    h("span.gist", { title: cause }, cause),
    h(
      "span.muted",
      task.failures > 0 &&
        task.failed_at && [`${counted(task.failures, "failure")}, `, ago(task.failed_at)],
    ),
    remedyButton(task),
  );
}

function running({ running, counts }) {
  const aside =
    counts.running > running.length &&
    h("a", { href: href("tasks", { status: "running" }) }, `All ${number(counts.running)}`);
  const list = shortList(
    running,
    (task) => (task.progress ? progress(task.progress) : h("small", task.node)),
    (task) => elapsed(task.started_at),
  );
  return card({ title: "Running", aside }, list ?? empty("Nothing is running"));
}

function upNext({ next }) {
  const list = shortList(
    next,
    (task) => h("small", task.waiting_for ? `Waits for ${task.waiting_for}` : task.schedule),
    (task) => due(task.next_run),
  );
  return card({ title: "Up next" }, list ?? empty("Nothing is scheduled"));
}

function shortList(tasks, detailOf, timeOf) {
  const item = (task) => h("li", { key: task.id }, taskLink(task.id), timeOf(task), detailOf(task));
  return tasks.length > 0 ? h("ul.short-list", tasks.map(item)) : null;
}
