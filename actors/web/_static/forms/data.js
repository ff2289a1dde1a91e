// A task's data, as JSON in a form. The server keeps each value that comes back as it was shown.

import { indentedJson, parseJson } from "../lib/text.js";
import { textArea } from "./fields.js";

export const dataValues = (task) => ({ data: indentedJson(task.data) });

export function dataField(form, hint) {
  const rows = Math.min(Math.max(form.values.data.split("\n").length, 3), 12);
  return textArea(form, "data", { label: "Data", hint, rows });
}

/** The keys that have been changed, if any. */
export function overlaidData(values, task) {
  const entries = Object.entries(parseData(values.data));
  const changed = entries.filter(([key, value]) => !isSame(value, task.data[key]));
  return changed.length > 0 ? Object.fromEntries(changed) : undefined;
}

/** The changed keys, with what each was, so that nobody else's change is overwritten. */
export function editedData(values, task) {
  const data = parseData(values.data);
  const differing = (one, other) =>
    Object.fromEntries(Object.entries(one).filter(([key, value]) => !isSame(value, other[key])));
  const edit = { data: differing(data, task.data), data_was: differing(task.data, data) };
  return isSame(edit.data, edit.data_was) ? {} : edit;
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
