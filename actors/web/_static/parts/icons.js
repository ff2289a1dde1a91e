// Line drawings on a grid of 16.

import { h } from "../lib/dom.js";

const PATHS = {
  pause: "M5.5 3.5v9M10.5 3.5v9",
  resume: "M5 3l8 5-8 5z",
  bolt: "M9 1.5L3.5 9H8l-1 5.5L12.5 7H8z",
  stop: "M4 4h8v8H4z",
  bin: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.5 9h7l.5-9",
  again: "M3 8a5 5 0 1 0 1.6-3.7L2.5 6.2M2.5 2.7v3.5H6",
  pencil: "M2.5 13.5l.7-3.2 7.8-7.8 2.5 2.5-7.8 7.8z",
  plus: "M8 3v10M3 8h10",
  sliders: "M2.5 5h11M2.5 11h11M6 3v4M10 9v4",
  calendar: "M2.5 3.5h11v10h-11zM2.5 7h11M5.5 2v3M10.5 2v3",
  chevron: "M6 4l4 4-4 4",
  tick: "M3 8.5l3.5 3.5L13 4.5",
};

export function icon(name) {
  const props = { class: name, viewBox: "0 0 16 16", "aria-hidden": "true" };
  return h("svg.icon", props, h("path", { d: PATHS[name] }));
}
