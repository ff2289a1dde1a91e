// What shows in place of a view that could not be loaded.

import { href } from "../app/routes.js";
import { h } from "../lib/dom.js";
import { capitalized } from "../lib/format.js";
import { card, empty, heading } from "../parts/cards.js";

export function problem(error, { name, filters }) {
  const link = (text, ...to) => h("a", { href: href(...to) }, text);
  if (error.isRefusal) {
    return [
      heading("No access"),
      card({}, empty(capitalized(error.message), "Sign in, then reload.")),
    ];
  }
  const wayOut =
    ["task", "job"].includes(name) && error.status === 404
      ? link("Look for its past runs", "runs", { task_id: filters.id })
      : link("Go to the overview", "overview");
  return [
    heading(error.status === 404 ? "Not found" : "This cannot be shown"),
    card({}, empty(capitalized(error.message), wayOut)),
  ];
}
