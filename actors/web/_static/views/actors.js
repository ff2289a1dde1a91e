// The addressed actors of one class.

import { get } from "../app/api.js";
import { getPage } from "../app/paging.js";
import { href } from "../app/routes.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { card, empty, heading } from "../parts/cards.js";
import { dropdown, pager, searchBox } from "../parts/filters.js";
import { nothing, statusBadges, taskLink } from "../parts/labels.js";
import { table } from "../parts/table.js";

const PAGE_SIZE = 25;

const COLUMNS = [
  { name: "Actor", kind: "lead", width: "30%", cell: (actor) => taskLink(actor.id) },
  { name: "Status", width: "7.25rem", cell: statusBadges },
  { name: "Calls waiting", width: "7.25rem", cell: calls },
  { name: "State", kind: "prose", cell: ({ state }) => h("code.gist", JSON.stringify(state)) },
];

export const title = () => "Actors";

export async function load(route) {
  const { items: classes } = await get("actors");
  const { class: chosen = classes[0], key = "" } = route.filters;
  const wanted = { addressed: true, prefix: `${chosen}/${key}`, state: true, limit: PAGE_SIZE };
  return { classes, chosen, page: chosen && (await getPage("tasks", wanted, route)) };
}

export function draw({ classes, chosen, page }, route) {
  const about = "Those that have a stored value, a schedule or a call.";
  if (!page) return [heading("Actors", about), card({}, empty("No addressed actors yet"))];
  return [
    heading("Actors", about),
    card(
      {},
      h(
        "div.toolbar",
        { role: "search" },
        dropdown("class", { label: "Class", options: classes, value: chosen }),
        searchBox("key", "The start of a key"),
      ),
      pager(route, page.next),
      page.items.length > 0 ? table(COLUMNS, page.items, ({ id }) => id) : empty("No key matches"),
    ),
  ];
}

function calls({ id, calls }) {
  return calls > 0 ? h("a", { href: href("tasks", { actor: id }) }, number(calls)) : nothing;
}
