// A task's options in a form.

import { choiceField, durationText, fieldGroup, numberOrText, textField } from "./fields.js";

// How a value is drawn, written as text, and read back. Empty text clears an option.
const TEXT = {
  draw: textField,
  write: (value) => value ?? "",
  read: (text) => text.trim() || null,
};
const NUMBER = { draw: textField, write: (value) => String(value ?? ""), read: numberOrText };
const DURATION = { draw: textField, write: durationText, read: numberOrText, placeholder: "none" };
const CHOICE = { draw: choiceField, write: String, read: String };
const FLAG = { ...CHOICE, read: (text) => text === "true", choices: { true: "yes", false: "no" } };

const oneOf = (...words) => ({ ...CHOICE, choices: Object.fromEntries(words.map((w) => [w, w])) });

const OPTIONS = {
  group: { label: "Group", ...TEXT },
  priority: { label: "Priority", ...NUMBER },
  timeout: { label: "Timeout", ...DURATION },
  overdue_after: { label: "Overdue after", ...DURATION },
  overlap: { label: "Overlap", ...oneOf("skip", "queue", "allow") },
  catch_up: { label: "Catch up", ...oneOf("once", "all", "skip") },
  max_late: { label: "Latest start", ...DURATION },
  rerun: { label: "Rerun if cut off", ...FLAG },
  keep_result: { label: "Keep results", ...FLAG },
  fresh: { label: "New instance each run", ...FLAG },
  process: {
    label: "Process",
    ...CHOICE,
    read: (text) => (text === "pool" ? text : text === "true"),
    choices: { false: "the node's", pool: "from the pool", true: "its own" },
  },
  owner: { label: "Owner", ...TEXT },
  description: { label: "Description", wide: true, ...TEXT },
};
const RETRY = {
  retries: { label: "Retries", ...NUMBER },
  delay: { label: "First delay", ...DURATION, placeholder: "1s" },
  factor: { label: "Growth factor", ...NUMBER },
  max_delay: { label: "Longest delay", ...DURATION, placeholder: "5m" },
};
const LIMIT = {
  name: { label: "Limit", ...TEXT, placeholder: "a name" },
  concurrency: { label: "At once", ...NUMBER },
  rate: { label: "Rate", ...TEXT, placeholder: "100/m" },
  per: { label: "For each", ...TEXT, placeholder: "a key of the data" },
};

/** Each of its limits has a row of fields, and one more row is for a new one. */
const limitRows = (task) => [...task.limit, {}].map((limit, row) => [`limit-${row}-`, limit]);

export function optionValues(task) {
  const limits = limitRows(task).map(([prefix, limit]) => write(LIMIT, limit, prefix));
  return Object.assign(write(OPTIONS, task), write(RETRY, task.retry), ...limits);
}

export function optionFields(form, task) {
  const limits = limitRows(task).map(([prefix]) => draw(LIMIT, form, prefix));
  return [
    fieldGroup("Options", draw(OPTIONS, form)),
    fieldGroup("After a failure", draw(RETRY, form)),
    fieldGroup("Limits, over all nodes", limits),
  ];
}

/** Only these are sent, so that the others go on following the declaration. */
export function changedOptions(values, task) {
  const [before, after] = [optionValues(task), values].map((each) => readOptions(each, task));
  const hasChanged = ([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]);
  return Object.fromEntries(Object.entries(after).filter(hasChanged));
}

function readOptions(values, task) {
  const limits = limitRows(task)
    .map(([prefix]) => withoutNulls(read(LIMIT, values, prefix)))
    .filter((limit) => Object.keys(limit).length > 0);
  return {
    ...read(OPTIONS, values),
    retry: { retries: 0, ...withoutNulls(read(RETRY, values)), jitter: task.retry.jitter },
    limit: limits.length > 0 ? limits : null,
  };
}

const mapFields = (table, convert) =>
  Object.entries(table).map(([name, kind]) => convert(name, kind));

const write = (table, source, prefix = "") =>
  Object.fromEntries(mapFields(table, (name, kind) => [prefix + name, kind.write(source[name])]));

const read = (table, values, prefix = "") =>
  Object.fromEntries(mapFields(table, (name, kind) => [name, kind.read(values[prefix + name])]));

const draw = (table, form, prefix = "") =>
  mapFields(table, (name, { draw, write, read, ...props }) => draw(form, prefix + name, props));

const withoutNulls = (object) =>
  Object.fromEntries(Object.entries(object).filter(([, value]) => value !== null));
