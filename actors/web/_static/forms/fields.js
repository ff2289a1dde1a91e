// The fields of a form. Each shows and changes `form.values[name]`.

import { h } from "../lib/dom.js";

const VERBATIM = { spellcheck: "false", autocapitalize: "off", autocomplete: "off" };

function field(form, name, { label, hint, wide, onChange, ...props }, tag, ...children) {
  const id = `field-${name}`;
  function oninput({ target }) {
    form.values[name] = target.value;
    onChange?.();
    form.redraw();
  }
  const own = { id, value: form.values[name] ?? "", oninput };
  return h(
    "div.field",
    { key: name, class: wide && "wide" },
    h("label", { for: id }, label),
    h(tag, { ...own, "aria-describedby": hint && `${id}-hint`, ...props }, children),
    hint && h("small", { id: `${id}-hint` }, hint),
  );
}

export const textField = (form, name, props) =>
  field(form, name, { ...VERBATIM, ...props }, "input");

export const timeField = (form, name, props) =>
  field(form, name, { type: "datetime-local", step: 1, ...props }, "input");

export const textArea = (form, name, props) =>
  field(form, name, { ...VERBATIM, wide: true, ...props }, "textarea");

/** `choices` has a label for each value. */
export function choiceField(form, name, { choices, ...props }) {
  const options = Object.entries(choices).map(([value, text]) => h("option", { value }, text));
  return field(form, name, props, "select", options);
}

export const fieldGroup = (title, ...fields) =>
  h("fieldset", title && h("legend", title), h("div.fields", fields));

/** What is not a number goes as it was typed: the server reads "5m", and names what is wrong. */
export function numberOrText(text) {
  const trimmed = text.trim();
  if (trimmed === "") return null;
  return /^-?\d+(\.\d+)?$/.test(trimmed) ? Number(trimmed) : trimmed;
}

/** Seconds as one would type them, such as "90m". */
export function durationText(seconds) {
  if (seconds === null) return "";
  const units = Object.entries({ d: 86400, h: 3600, m: 60 });
  const [unit, size] = units.find(([, size]) => seconds > 0 && seconds % size === 0) ?? ["s", 1];
  return `${seconds / size}${unit}`;
}
