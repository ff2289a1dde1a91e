// Failures of one kind, as one row.

import { href } from "../app/routes.js";
import { h } from "../lib/dom.js";
import { number, percent } from "../lib/format.js";
import { plainText } from "../lib/text.js";
import { cancelAllButton, retryAllButton } from "./buttons.js";
import { ago } from "./labels.js";

export const errorList = (groups) => h("ul.rows.errors", groups.map(row));

function row({ kind, task, error, message, count, first, last, example, trend }) {
  const what = `that failed with ${error} in ${task}`;
  const text = plainText(message ?? error);
  return h(
    "li",
    { key: kind },
    h("a.badge.failed", { href: href("tasks", { kind }), title: "List them" }, number(count)),
    h(
      "div",
      h("bdi.name", task),
      h("a.gist", { href: href("task", { id: example }), title: text }, text),
    ),
    trendBars(trend),
    h("small", h("div", "Last ", ago(last)), h("div", "First ", ago(first))),
    h("div.buttons", retryAllButton({ kind }, what), cancelAllButton({ kind }, what)),
  );
}

function trendBars(counts) {
  const label = `Failures in each of the last ${counts.length} hours: ${counts.join(", ")}`;
  const most = Math.max(...counts, 1);
  const bar = (count) =>
    h("i", { class: count && "failed", style: { height: percent(count / most) } });
  return h("span.trend", { role: "img", "aria-label": label, title: label }, counts.map(bar));
}
