// The groups, each of which can be paused as a whole.

import { get } from "../app/api.js";
import { href } from "../app/routes.js";
import { hasScheduler, maySteer } from "../app/session.js";
import { h } from "../lib/dom.js";
import { number, roughly } from "../lib/format.js";
import { groupButton } from "../parts/buttons.js";
import { card, empty, heading, usage } from "../parts/cards.js";
import { badge, groupLink } from "../parts/labels.js";
import { table } from "../parts/table.js";

const COLUMNS = [
  { name: "Group", kind: "lead", cell: (group) => h("span.name", groupLink(group.name)) },
  { name: "Status", cell: status },
  { name: "Queue", cell: queue },
];
const RUNNING = { name: "Running here", cell: (group) => usage(group.in_use, group.concurrency) };
const ACTIONS = { name: "Actions", width: "12rem", kind: "actions", cell: groupButton };

export const title = () => "Groups";

export const load = () => get("groups");

export function draw({ items }) {
  const columns = [...COLUMNS, hasScheduler() && RUNNING, maySteer() && ACTIONS].filter(Boolean);
  return [
    heading("Groups", "Pausing a group holds its tasks on every node, also those added later."),
    card(
      {},
      items.length > 0
        ? table(columns, items, (group) => group.name)
        : empty("No groups yet", "A group shows here with its first task."),
    ),
  ];
}

function queue({ name, queue }) {
  if (!queue?.jobs) return "empty";
  const link = { href: href("tasks", { group: name, status: "queued" }) };
  return [h("a", link, number(queue.jobs)), h("small", `the oldest for ${roughly(queue.age)}`)];
}

function status({ name, paused, suspended }) {
  const link = { href: href("tasks", { group: name, status: "suspended" }) };
  return [
    badge(paused ? "paused" : "active"),
    suspended > 0 && h("small", h("a", link, `${number(suspended)} suspended`)),
  ];
}
