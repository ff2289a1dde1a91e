// The tasks that descend from one: how far they have come.

import { get } from "../app/api.js";
import { href } from "../app/routes.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { cancelAllButton } from "./buttons.js";
import { card } from "./cards.js";
import { progress, taskLink } from "./labels.js";

export async function loadFamily(task) {
  const root = task.root ?? task.id;
  return { root, counts: (await get("stats", { root })).tasks };
}

export function familyCard(task, { root, counts }) {
  const present = Object.entries(counts).filter(([, count]) => count > 0);
  const total = present.reduce((sum, [, count]) => sum + count, 0);
  if (total === 0) return null;
  const link = ([status, count]) =>
    h(
      "a.badge",
      { class: status, href: href("tasks", { root, status }) },
      `${number(count)} ${status}`,
    );
  const aside = counts.done < total && cancelAllButton({ root }, `in the family of ${root}`);
  return card(
    { title: "Family", aside },
    task.parent &&
      h(
        "p.inset.muted",
        "Added by ",
        taskLink(task.parent),
        task.parent !== root && [", from ", taskLink(root)],
      ),
    h("div.inset", progress({ done: counts.done, total, text: "done" })),
    h("p.inset", h("span.badges", present.map(link))),
  );
}
