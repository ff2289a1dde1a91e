// The boxes and headings that every view is laid out with.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { plainText } from "../lib/text.js";

export function heading(title, about, ...controls) {
  return h(
    "div.heading",
    h("div", h("h1", title), about && h("p.muted", about)),
    h("div.buttons", controls),
  );
}

export function card({ title, aside, tone, key }, ...content) {
  return h(
    "section.card",
    { "aria-label": title, class: tone, key },
    title && h("header", h("h2", title), aside),
    content,
  );
}

export const notice = (tone, text, button) =>
  h("div.notice", { class: tone }, h("p", text), button);

export function empty(headline, ...advice) {
  return h("div.empty", h("p", h("strong", headline)), advice.length > 0 && h("p", advice));
}

/** Names and values. A value that is null or false leaves its name out. */
export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value != null && value !== false);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))),
  );
}

/** It takes the focus, so that the keyboard can scroll it. */
const scrollable = (label) => ({ tabindex: 0, role: "group", "aria-label": label });

export const verbatim = (label, text) => h("pre", scrollable(label), text);

/** It opens at its end. */
export const log = (label, text) => h("pre.log", scrollable(label), h("span", plainText(text)));

const beingRead = new Map(); // the text of each live log that is scrolled away from its end

addEventListener("hashchange", () => beingRead.clear());

/** It stands still for a reader who has scrolled up, until they are back at its end. */
export function liveLog(label, text, key) {
  const shown = beingRead.get(key) ?? text;
  function onscroll({ target }) {
    if (target.scrollTop < -1) beingRead.set(key, shown);
    else beingRead.delete(key);
  }
  return h("pre.log", { ...scrollable(label), key, onscroll }, h("span", plainText(shown)));
}

export function meter(used, of) {
  return h("div.meter", { class: used >= of && "full", style: { "--share": used / of } });
}

export function usage(used, most) {
  if (most === null) return number(used);
  return [`${number(used)} of ${number(most)}`, meter(used, most)];
}
