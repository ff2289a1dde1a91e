// The list of tasks.

import { get } from "../app/api.js";
import { getPage } from "../app/paging.js";
import { chosenFilters, href } from "../app/routes.js";
import { maySteer } from "../app/session.js";
import { h } from "../lib/dom.js";
import { capitalized, counted } from "../lib/format.js";
import { groupButton, retryFailedButton, taskButtons } from "../parts/buttons.js";
import { card, empty, heading } from "../parts/cards.js";
import { dropdown, pager, searchBox } from "../parts/filters.js";
import {
  ago,
  due,
  nothing,
  outcomeStrip,
  progress,
  statusBadges,
  taskLink,
} from "../parts/labels.js";
import { table } from "../parts/table.js";

const PAGE_SIZE = 25;
const STATUSES = [
  ...["waiting", "queued", "running", "retrying", "paused"],
  ...["suspended", "missing", "retired", "done", "failed"],
];
/** Filters of their own in the API, which share the menu of statuses. */
const FLAGS = { attention: "needs attention", has_error: "failing", overdue: "overdue" };
const KNOWN = ["search", "status", "group", "kind", "root", "actor", "failing", ...Object.keys(FLAGS)];

const COLUMNS = [
  { name: "Task", kind: "lead", cell: (task) => [taskLink(task.id), h("small", about(task))] },
  { name: "Status", width: "7.25rem", cell: statusBadges },
  { name: "Schedule", kind: "prose", cell: (task) => [capitalized(task.schedule), doing(task)] },
  {
    name: "Last runs",
    width: "7.5rem",
    cell: (task) =>
      task.last_run ? [outcomeStrip(task.outcomes), h("small", ago(task.last_run))] : nothing,
  },
  {
    name: "Next run",
    width: "7.5rem",
    cell: (task) => (task.next_run && !task.paused ? due(task.next_run) : nothing),
  },
];
const ACTIONS = {
  name: "Actions",
  width: "9.5rem",
  kind: "actions",
  cell: (task) => taskButtons(task, { compact: true }),
};

export const title = () => "Tasks";

export async function load(route) {
  const given = KNOWN.map((name) => [name, route.filters[name]]).filter(([, value]) =>
    value?.trim(),
  );
  const filters = Object.fromEntries(given);
  // Addressed actors and their calls have a view of their own, and would bury the rest.
  const addressed = given.length === 0 && "false";
  const [page, groups] = await Promise.all([
    getPage("tasks", { ...filters, addressed, limit: PAGE_SIZE }, route),
    get("groups"),
  ]);
  return { page, filters, groups: groups.items };
}

export function draw({ page, filters, groups }, route) {
  const group = groups.find(({ name }) => name === filters.group);
  const columns = maySteer() ? [...COLUMNS, ACTIONS] : COLUMNS;
  const { attention, overdue, ...forAll } = filters;
  // The route that retries them all cannot leave out those that are not overdue.
  const retry = !overdue && page.items.length > 0 && retryFailedButton(forAll);
  return [
    heading("Tasks", narrowing(filters), retry, group && groupButton(group)),
    card(
      {},
      toolbar(groups.map(({ name }) => name)),
      pager(route, page.next),
      page.items.length > 0 ? table(columns, page.items, (task) => task.id) : noTasks(filters),
    ),
  ];
}

/** The filters that links from other views bring, and that have no control here. */
function narrowing({ kind, root, actor }) {
  const words =
    (kind && "With one kind of error") ||
    (root && ["The family of ", taskLink(root)]) ||
    (actor && ["The calls of ", taskLink(actor)]);
  return words && [words, ". ", h("a", { href: href("tasks") }, "Show all")];
}

function about({ group, mail, edited }) {
  const notes = [mail > 0 && `${counted(mail, "letter")} waiting`, edited.length > 0 && "edited"];
  return [group, ...notes.filter(Boolean)].join(" · ");
}

function doing(task) {
  if (task.progress) return progress(task.progress);
  return task.waiting_for && h("small", `Waits for ${task.waiting_for}`);
}

function toolbar(groups) {
  const chosen = chosenFilters();
  const flags = Object.keys(FLAGS);
  const changesFor = (choice) => ({
    ...Object.fromEntries(flags.map((flag) => [flag, FLAGS[flag] === choice])),
    status: STATUSES.includes(choice) && choice,
  });
  return h(
    "div.toolbar",
    { role: "search" },
    searchBox("search", "Search by id, code or command"),
    dropdown("status", {
      label: "Status",
      all: "Any status",
      options: [...Object.values(FLAGS), ...STATUSES],
      value: FLAGS[flags.find((flag) => chosen[flag])],
      changesFor,
    }),
    dropdown("group", { label: "Group", all: "Any group", options: groups }),
  );
}

function noTasks(filters) {
  if (Object.values(filters).some(Boolean)) {
    return empty("No task matches", h("a", { href: href("tasks") }, "Show all tasks"));
  }
  return empty("No tasks yet", "Those that your program declares or adds show here.");
}
