// The processes that run tasks from this store.

import { get } from "../app/api.js";
import { serverStatus } from "../app/session.js";
import { h } from "../lib/dom.js";
import { dayAndTime } from "../lib/time.js";
import { card, empty, heading, usage } from "../parts/cards.js";
import { ago, badge, nothing } from "../parts/labels.js";
import { table } from "../parts/table.js";

const COLUMNS = [
  { name: "Node", kind: "lead", cell: name },
  { name: "Status", cell: (node) => badge(node.state) },
  {
    name: "Pool",
    cell: (node) => (node.pool_size ? usage(node.pool_in_use, node.pool_size) : nothing),
  },
  { name: "Last check-in", cell: (node) => when(node.last_seen) },
  { name: "Started", cell: (node) => when(node.started_at) },
];

export const title = () => "Nodes";

export const load = () => get("nodes", { dead: true });

export function draw({ items }) {
  const about =
    "The processes on this store. One that misses its check-ins is late. When its lease ends it " +
    "is dead: the others take its runs, and it stays here for a day.";
  const keyOf = (node) => `${node.name} ${node.started_at}`;
  return [
    heading("Nodes", about),
    card({}, items.length > 0 ? table(COLUMNS, items, keyOf) : empty("No node is running")),
  ];
}

function name(node) {
  const serves = node.name === serverStatus()?.node && node.state !== "dead";
  return [h("bdi.name", node.name), serves && h("small", "serves this page")];
}

const when = (instant) => [ago(instant), h("small", dayAndTime(instant))];
