// What is on the screen: loading the current view, and drawing it with the header.

import { h, render } from "../lib/dom.js";
import { keepingFocus } from "../lib/focus.js";
import { setNow } from "../lib/time.js";
import { alarm, header } from "../parts/header.js";
import { VIEWS } from "../views/index.js";
import { problem } from "../views/problem.js";
import { signIn } from "../views/sign-in.js";
import { ApiError, get } from "./api.js";
import { currentRoute } from "./routes.js";
import { serverStatus, setServerStatus } from "./session.js";

/** After a slow answer, pulses are ignored for this many times as long, to spare the store. */
const REST = 5;
const LONGEST_REST = 15_000;

const main = document.getElementById("view");

let connection = "connecting";
let shown = { route: currentRoute() }; // and `data`, `error`, or both if the data is out of date
let latestLoad = null;
let restingUntil = 0;

export function setConnection(state) {
  if (state === connection) return;
  connection = state;
  draw();
}

export function loadUnlessResting() {
  if (performance.now() >= restingUntil) load();
}

/** The stream was refused, so the view is about to be. */
export function loadUnlessLocked() {
  if (!shown.error?.isRefusal) load();
}

export async function load() {
  const began = performance.now();
  const thisLoad = (latestLoad = { route: currentRoute() });
  restingUntil = Infinity;
  main.ariaBusy = thisLoad.route.address !== shown.route.address;
  await Promise.all([loadView(thisLoad), loadStatus()]);
  if (thisLoad !== latestLoad) return;
  const ended = performance.now();
  restingUntil = ended + Math.min((ended - began) * REST, LONGEST_REST);
}

async function loadView(thisLoad) {
  const { route } = thisLoad;
  const answer = await dataFor(route).then(
    (data) => ({ data }),
    (error) => ({ error }),
  );
  if (thisLoad !== latestLoad) return;
  const before = shown;
  const passing = answer.error?.status === 0 || answer.error?.status >= 500;
  const stale = passing && before.route.address === route.address ? before.data : undefined;
  // A server that is down must not take the sign-in form away.
  shown = passing && before.error?.wantsToken ? before : { route, data: stale, ...answer };
  main.ariaBusy = false;
  draw();
  if (pageOf(before.route) !== pageOf(route)) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  } else if (before.route.cursor !== route.cursor) {
    showTopOfList();
  }
}

function showTopOfList() {
  const list = main.querySelector(".card:has(.pager)");
  if (list?.getBoundingClientRect().top < 0) list.scrollIntoView();
}

async function dataFor(route) {
  if (!VIEWS.has(route.name)) throw new ApiError(404, `there is no page named "${route.name}"`);
  return VIEWS.get(route.name).load(route);
}

async function loadStatus() {
  const status = await get("status").catch(() => null);
  if (!status) return; // the view and the stream fail too, and say why
  setServerStatus(status);
  setNow(status.now);
  draw();
}

export function draw() {
  const { route, data, error } = shown;
  const view = VIEWS.get(route.name);
  const locked = Boolean(error?.isRefusal);
  const state = { route, connection, status: serverStatus(), locked, staleBecause: data && error };
  document.title = `${data ? `${view.title(route)} · ` : ""}actors`;
  main.classList.toggle("stale", connection === "lost" || Boolean(state.staleBecause));
  render(document.getElementById("header"), header(state));
  render(document.getElementById("alarm"), alarm(state));
  const page = h("div.page", { key: locked || pageOf(route) }, content(view, shown));
  keepingFocus(main, () => render(main, page));
}

function content(view, { route, data, error }) {
  if (data) return view.draw(data, route);
  if (error) return error.wantsToken ? signIn() : problem(error, route);
  return h("p.empty", "Loading…");
}

/** Filters and paging stay on a page, and leave the focus where it is. */
const pageOf = (route) =>
  `${route.name} ${route.filters.id ?? ""} ${route.name === "job" && route.filters.key}`;
