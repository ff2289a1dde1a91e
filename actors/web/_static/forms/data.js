// A task's data, as JSON in a form.

import { indentedJson, parseJson } from "../lib/text.js";
import { textArea } from "./fields.js";

/** What the server puts in place of a secret, and of what is too long to send. */
const PLACEHOLDERS = ["***", "[...]"];

export const dataValues = (task) => ({ data: indentedJson(task.data) });

export function dataField(form, hint) {
  const rows = Math.min(Math.max(form.values.data.split("\n").length, 3), 12);
  return textArea(form, "data", { label: "Data", hint, rows });
}

/** The whole of the data, if it has been changed. */
export function replacedData(values, task) {
  const data = parseData(values.data);
  return isSame(data, task.data) ? undefined : withoutPlaceholders(data, task);
}

/** The keys that have been changed, if any. */
export function overlaidData(values, task) {
  const entries = Object.entries(parseData(values.data));
  const changed = entries.filter(([key, value]) => !isSame(value, task.data[key]));
  return changed.length > 0 ? withoutPlaceholders(Object.fromEntries(changed), task) : undefined;
}

const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

function parseData(text) {
  let data;
  try {
    data = parseJson(text.trim() || "{}");
  } catch (error) {
    throw new Error(`the data is not JSON: ${error.message}`);
  }
  if (!text.trim() || text.trim().startsWith("{")) return data;
  throw new Error('the data must be an object, such as {"name": "value"}');
}

function withoutPlaceholders(data, task) {
  const isInBoth = (mark) => [data, task.data].every((each) => JSON.stringify(each).includes(mark));
  const mark = PLACEHOLDERS.find(isInBoth);
  if (mark)
    throw new Error(`${mark} in the data stands for a hidden value: type that in its place`);
  return data;
}
