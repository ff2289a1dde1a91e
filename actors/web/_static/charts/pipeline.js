// Tasks that come after one another, as a graph that reads from left to right.

import { href } from "../app/routes.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { plainText } from "../lib/text.js";
import { dayAndMinute, inFull } from "../lib/time.js";
import { retryButton } from "../parts/buttons.js";
import { badge } from "../parts/labels.js";
import { legend } from "./bars.js";

// In pixels.
const STEP = { width: 224, height: 62 };
const GAP = { x: 52, y: 12 };

const FITS = 22; // letters of an id

/** The steps come upstream first. `id` is the task on whose page this is. */
export function pipelineChart({ steps, more, due }, { id, date }) {
  const columns = inColumns(steps);
  const rows = Math.max(...columns.map((column) => column.length));
  const size = {
    width: columns.length * (STEP.width + GAP.x) - GAP.x,
    height: rows * (STEP.height + GAP.y) - GAP.y,
  };
  const slots = columns.flatMap((column, depth) =>
    column.map((slot, row) => {
      const top = (row + (rows - column.length) / 2) * (STEP.height + GAP.y);
      return Object.assign(slot, { left: depth * (STEP.width + GAP.x), top });
    }),
  );
  const lines = slots.flatMap((slot) => slot.sources.map((source) => line(source, slot)));
  const boxes = slots.filter((slot) => slot.step).map((slot) => box(slot, steps, id, date));
  const note = due ? `The jobs for ${inFull(due)}` : "Each step's job, if it has one";
  revealFailure(`${location.hash} ${due}`);
  return [
    h(
      "div.pipeline",
      h(
        "div",
        { style: inPixels(size) },
        h("svg", { ...size, "aria-hidden": "true" }, lines),
        h("ol", boxes),
      ),
    ),
    legend([["note", more ? `${note}. Only ${counted(steps.length, "step")} are drawn` : note]]),
  ];
}

/**
 * A step is one column past the last that it comes after. A line that skips a column gets a slot
 * there with no step, so that it does not pass behind a box and seem to end at it.
 */
function inColumns(steps) {
  const columns = [];
  const trails = new Map(); // each step's slot, and those that carry its line further
  function place(depth, sources, step) {
    const slot = { depth, sources, step };
    (columns[depth] ??= []).push(slot);
    return slot;
  }
  function reach(trail, depth) {
    while (trail.at(-1).depth < depth) trail.push(place(trail.at(-1).depth + 1, [trail.at(-1)]));
    return trail[depth - trail[0].depth];
  }
  for (const step of steps) {
    const upstream = step.after.map((id) => trails.get(id)).filter(Boolean);
    const depth = Math.max(-1, ...upstream.map(([slot]) => slot.depth)) + 1;
    const sources = upstream.map((trail) => reach(trail, depth - 1));
    trails.set(step.id, [place(depth, sources, step)]);
  }
  return columns;
}

function line(from, to) {
  const [x0, x1] = [from.left + STEP.width, to.left];
  const [y0, y1] = [from.top + STEP.height / 2, to.top + STEP.height / 2];
  const middle = (x0 + x1) / 2;
  const end = to.step ? "m-5 -4l5 4l-5 4" : `h${STEP.width}`;
  return h("path", { d: `M${x0} ${y0}C${middle} ${y0} ${middle} ${y1} ${x1} ${y1}${end}` });
}

function box({ step, left, top }, steps, current, date) {
  const { id, after, state, scheduled_for, error } = step;
  const link = {
    href: href("task", { id, date }),
    title: error ? `${id}: ${plainText(error)}` : id,
    "aria-current": id === current && "true",
  };
  return h(
    "li",
    { key: id, style: inPixels({ left, top, ...STEP }) },
    h(
      "a.step",
      link,
      h("bdi.name", distinctName(id, steps)),
      state ? badge(state) : h("span.badge", "no run"),
      scheduled_for && h("small", dayAndMinute(scheduled_for)),
      after.length > 0 && h("span.unseen", `after ${after.join(", ")}`),
    ),
    h("div.compact", retryButton({ ...step, task_id: id })),
  );
}

/** A long id loses its end in its box, so a long start that it shares with another goes first. */
function distinctName(id, steps) {
  const letters = [...id];
  if (letters.length <= FITS) return id;
  const shared = ([...other]) => letters.findIndex((letter, at) => letter !== other[at]);
  const most = Math.max(...steps.map((step) => shared(step.id)));
  return most > FITS / 2 ? [...letters.slice(0, 4), "…", ...letters.slice(most - 6)].join("") : id;
}

let revealed;

/** Once for each graph, so that it does not scroll away from under its reader. */
function revealFailure(graph) {
  if (graph === revealed) return;
  revealed = graph;
  requestAnimationFrame(() => {
    const box = document.querySelector(".pipeline li:has(.failed)");
    box?.closest(".pipeline").scrollTo(box.offsetLeft - GAP.x, box.offsetTop - GAP.y);
  });
}

const inPixels = (lengths) =>
  Object.fromEntries(Object.entries(lengths).map(([name, length]) => [name, `${length}px`]));
