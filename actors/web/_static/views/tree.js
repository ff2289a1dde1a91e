// This node's supervision tree.

import { get } from "../app/api.js";
import { redraw } from "../app/changes.js";
import { href } from "../app/routes.js";
import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { card, heading } from "../parts/cards.js";
import { icon } from "../parts/icons.js";
import { taskLink } from "../parts/labels.js";

const MOST_UNFOLDED = 12;
const ROLES = {
  root: "Restarts whichever part fails",
  events: "Tells listeners and the log what happens",
  store: "Claims due tasks by priority, and writes results",
  leases: "Checks in, and takes over from silent nodes",
  plugins: "Supervises the plug-ins",
  pool: "Supervises the warm processes",
  limiter: "Offers free capacity to the store",
  groups: "Supervises the groups",
  timer: "Tells the limiter when something is due",
};

const chosen = new Map(); // whether the user has unfolded an actor, by its path

export const title = () => "Supervision tree";

export const load = () => get("tree");

export function draw(root) {
  return [
    heading(
      "Supervision tree",
      "The actors of this node. Those that have been restarted come first.",
    ),
    card(
      {},
      h(
        "div.tree",
        h(
          "div.actor.head",
          { "aria-hidden": "true" },
          ["Actor", "Restarts", "Mailbox"].map((name) => h("span", name)),
        ),
        h("ul", branch(root, [])),
      ),
    ),
  ];
}

function branch(actor, ancestors) {
  const path = [...ancestors, actor.name];
  const key = JSON.stringify(path);
  const size = actor.children.length + actor.omitted;
  const unfolded = chosen.get(key) ?? size <= MOST_UNFOLDED;
  function toggle() {
    chosen.set(key, !unfolded);
    redraw();
  }
  const name = h("bdi.name", actor.name);
  const isTask = path[1] === "groups" && path.length === 4;
  const label =
    size > 0
      ? h("button", { "aria-expanded": String(unfolded), onclick: toggle }, icon("chevron"), name)
      : isTask
        ? taskLink(actor.name)
        : name;
  return h(
    "li",
    { key: actor.name },
    h(
      "div.actor",
      h("span.who", label, h("small", role(path, size))),
      figure(unfolded ? actor.restarts : allRestarts(actor), "restarts", "warn"),
      figure(actor.mailbox, "in its mailbox", "running"),
    ),
    size > 0 &&
      unfolded &&
      h(
        "ul",
        actor.children.map((child) => branch(child, path)),
        actor.omitted > 0 && h("li", h("div.actor.muted", more(path, actor.omitted))),
      ),
  );
}

const allRestarts = ({ restarts, children }) =>
  children.reduce((sum, child) => sum + allRestarts(child), restarts);

function more([, part, group], count) {
  const text = `and ${number(count)} more`;
  if (part !== "groups") return text;
  return h("a", { href: group ? href("tasks", { group }) : href("groups") }, text);
}

function role(path, size) {
  if (path.length <= 2) return ROLES[path.at(-1)];
  return path.length === 3 && path[1] === "groups" ? counted(size, "task") : null;
}

function figure(count, meaning, tone) {
  const value = h(count > 0 ? `b.${tone}` : "span.muted", number(count));
  return h("span.figure", value, h("span.unseen", ` ${meaning}`));
}
