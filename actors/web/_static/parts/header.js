// The bar at the top, and the alarm under it.

import { token } from "../app/api.js";
import { href } from "../app/routes.js";
import { hasScheduler } from "../app/session.js";
import { h } from "../lib/dom.js";
import { capitalized } from "../lib/format.js";

const TABS = ["overview", "tasks", "errors", "runs", "actors", "groups", "limits", "tree", "nodes"];
const CONNECTIONS = { connecting: "Connecting", live: "Live", lost: "Offline" };

export function header({ route, connection, status, locked }) {
  const brand = h(
    "a.brand",
    { href: "#/" },
    h("img", { src: "static/icon.svg", alt: "" }),
    "actors",
  );
  if (locked) return h("div.bar", brand);
  const tabs = TABS.filter((name) => name !== "tree" || hasScheduler());
  const current = ["task", "job"].includes(route.name) ? "tasks" : route.name;
  const tab = (name) =>
    h("a", { href: href(name), "aria-current": name === current && "page" }, capitalized(name));
  return h(
    "div.bar",
    h("button.skip", { onclick: () => document.getElementById("view").focus() }, "Skip to content"),
    brand,
    h("nav", { "aria-label": "Views" }, tabs.map(tab)),
    h(
      "div.session",
      status?.role === "read" && h("span.badge", "read only"),
      hasScheduler() && h("span.node", { title: "The node that serves this page" }, status.node),
      h("span.connection", { class: connection }, CONNECTIONS[connection]),
      token.get() && h("button", { onclick: signOut }, "Sign out"),
    ),
  );
}

function signOut() {
  token.forget();
  location.reload(); // which also ends the stream, and drops all that was loaded
}

export function alarm({ connection, status, locked, staleBecause }) {
  const say = (tone, headline, more) => h("p", { class: tone }, h("strong", headline), " ", more);
  if (locked) return null;
  if (connection === "lost") {
    return say("bad", "Connection lost.", "What you see may be out of date. Reconnecting…");
  }
  const unhealthy = hasScheduler() ? "This node is unhealthy:" : "The store is unhealthy:";
  if (status?.fault) return say("bad", unhealthy, status.fault);
  if (staleBecause) return say("bad", "This view is out of date:", staleBecause.message);
  if (status?.active === false) {
    return say("warn", "This node starts no runs.", "It is in standby, or shutting down.");
  }
  return status?.problems.map(({ node, text }) =>
    say("warn", `A task file did not load on ${node}. Its last good version, if any, still runs.`, [
      h("code", text),
    ]),
  );
}
