// Controls that narrow a view or page through it, by changing the address.

import { chosenFilters, filter, filterSoon, href } from "../app/routes.js";
import { h } from "../lib/dom.js";

function typedFilter(name, props) {
  const oninput = ({ target }) => filterSoon({ [name]: target.value });
  return h("input", { ...props, value: chosenFilters()[name] ?? "", oninput });
}

export const searchBox = (name, label) =>
  typedFilter(name, { type: "search", "aria-label": label, placeholder: label });

export const dayPicker = (name, label) =>
  h("label.inline", label, typedFilter(name, { type: "date", max: "9999-12-31" }));

/** Its first option, `all`, stands for no filter, if it is given. */
export function dropdown(name, { label, all, options, ...custom }) {
  const { value = chosenFilters()[name] ?? "", changesFor = (value) => ({ [name]: value }) } =
    custom;
  const values = [...new Set([...(all ? [""] : []), ...options, value])];
  return h(
    "select",
    { "aria-label": label, value, oninput: ({ target }) => filter(changesFor(target.value)) },
    values.map((each) => h("option", { key: each, value: each }, each || all)),
  );
}

/** A row of buttons, of which one is pressed. `labels` has one for each value of the filter. */
export function segments(name, labels, chosen = "") {
  const segment = ([value, label]) => {
    const pressed = String(value === chosen);
    return h(
      "button",
      { "aria-pressed": pressed, onclick: () => filter({ [name]: value }) },
      label,
    );
  };
  return h(
    "div.segments",
    { role: "group", "aria-label": name },
    Object.entries(labels).map(segment),
  );
}

/** Put it before the rows, where the keyboard reaches it soon. It is drawn under them. */
export function pager({ name, filters, cursors }, next) {
  if (!next && cursors.length === 0) return null;
  function link(label, to) {
    const props = { href: to && href(name, filters, to), "aria-disabled": !to && "true" };
    return h("a.button", { ...props, tabindex: 0 }, label); // on the last page it keeps the focus
  }
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h("span.muted", `Page ${cursors.length + 1}`),
    link("Previous", cursors.length > 0 && cursors.slice(0, -1)),
    link("Next", next && [...cursors, next]),
  );
}
