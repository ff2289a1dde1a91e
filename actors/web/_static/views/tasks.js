// The list of tasks.

import { get } from "../app/api.js";
import { filter, href } from "../app/routes.js";
import { h } from "../lib/dom.js";
import { capitalized } from "../lib/format.js";
import { groupButton, taskButtons } from "../parts/buttons.js";
import { card, empty, heading } from "../parts/cards.js";
import { dropdown, pager, searchBox } from "../parts/filters.js";
import { ago, badge, due, nothing, outcomeStrip, taskLink } from "../parts/labels.js";
import { table } from "../parts/table.js";

const PAGE_SIZE = 25;
const STATUSES = [
  ...["waiting", "queued", "running", "retrying", "paused"],
  ...["suspended", "missing", "retired", "done", "failed"],
];

const COLUMNS = [
  { name: "Task", kind: "lead", cell: (task) => [taskLink(task.id), h("small", task.group)] },
  { name: "Status", width: "7.25rem", cell: (task) => badge(task.status) },
  { name: "Schedule", kind: "prose", cell: (task) => capitalized(task.schedule) },
  {
    name: "Last runs",
    width: "7.5rem",
    cell: (task) =>
      task.last_run ? [outcomeStrip(task.outcomes), h("small", ago(task.last_run))] : nothing,
  },
  {
    name: "Next run",
    width: "7.5rem",
    cell: (task) => (task.next_run ? due(task.next_run) : nothing),
  },
  {
    name: "Actions",
    width: "9.5rem",
    kind: "actions",
    cell: (task) => taskButtons(task, { compact: true }),
  },
];

export const title = () => "Tasks";

export async function load({ filters, cursor }) {
  const [page, groups] = await Promise.all([
    get("tasks", { ...filters, cursor, limit: PAGE_SIZE }),
    get("groups"),
  ]);
  return { page, groups: groups.items };
}

export function draw({ page, groups }, route) {
  const { group } = route.filters;
  const chosen = group && (groups.find(({ name }) => name === group) ?? { name: group });
  // In a large store, a node may not list a group whose tasks are not due soon.
  const names = [...groups.map(({ name }) => name), ...page.items.map((task) => task.group)];
  return [
    heading("Tasks", null, chosen && groupButton(chosen)),
    card(
      {},
      toolbar(route.filters, names.sort()),
      page.items.length > 0 ? table(COLUMNS, page.items, (task) => task.id) : noTasks(route),
      pager(route, page.next),
    ),
  ];
}

function toolbar({ search, status, failing, group }, groups) {
  return h(
    "div.toolbar",
    { role: "search" },
    searchBox("Search by id or code", search),
    dropdown({
      label: "Status",
      all: "Any status",
      options: ["failing", ...STATUSES],
      value: failing ? "failing" : status,
      onChoice: (status) =>
        filter(status === "failing" ? { failing: true, status: "" } : { failing: false, status }),
    }),
    dropdown({
      label: "Group",
      all: "Any group",
      options: groups,
      value: group,
      onChoice: (group) => filter({ group }),
    }),
  );
}

function noTasks({ filters, cursor }) {
  if (cursor || Object.keys(filters).length > 0) {
    return empty("No task matches", h("a", { href: href("tasks") }, "Show all tasks"));
  }
  return empty("No tasks yet", "Those that your program declares or adds show here.");
}
