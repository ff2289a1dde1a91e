// A passing message.

import { h, render } from "../lib/dom.js";

const MS_PER_CHARACTER = 70;

let timer;

export function toast(message, { bad = false } = {}) {
  const place = document.getElementById("toast");
  render(place, h("p", { class: bad && "bad" }, message));
  clearTimeout(timer);
  const readingTime = Math.min(message.length * MS_PER_CHARACTER, 20_000);
  timer = setTimeout(() => render(place), Math.max(readingTime, bad ? 10_000 : 4000));
}
