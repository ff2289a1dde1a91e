// The limits, and how much of each is in use.

import { get } from "../app/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { card, empty, heading, meter, usage } from "../parts/cards.js";
import { badge, nothing, taskLink } from "../parts/labels.js";
import { table } from "../parts/table.js";

const COLUMNS = [
  { name: "Limit", kind: "lead", cell: name },
  {
    name: "Waiting work",
    cell: (limit) => (limit.waiting ? [badge("held"), links(limit.waiters)] : "none"),
  },
  {
    name: "Running",
    cell: (limit) => [usage(limit.running, limit.concurrency), links(limit.holders)],
  },
  { name: "Started", cell: starts },
];

export const title = () => "Limits";

export const load = () => get("limits");

export function draw({ items }) {
  return [
    heading("Limits", "Counted over all nodes. Work that a limit holds back starts in its turn."),
    card(
      {},
      items.length > 0
        ? table(COLUMNS, items, (limit) => JSON.stringify([limit.name, limit.value]))
        : empty("No limit is in use", "One shows here while tasks run under it, or wait for it."),
    ),
  ];
}

const links = (ids) => ids.map((id) => h("small.gist", taskLink(id)));

function name({ name, value }) {
  return [h("bdi.name", name), value != null && h("small", "for ", h("bdi", value))];
}

function starts({ rate, started }) {
  if (rate === null) return nothing;
  return [`${number(started)} of ${rate}`, meter(started, parseInt(rate))];
}
