// A task's schedule in a form, with its reading and next times as one types.

import { post } from "../app/api.js";
import { h } from "../lib/dom.js";
import { capitalized } from "../lib/format.js";
import { BROWSER_ZONE, inZone } from "../lib/time.js";
import { choiceField, durationText, fieldGroup, numberOrText, textField } from "./fields.js";

const TYPING_PAUSE = 150;
const MODIFIERS = {
  tz: { label: "Time zone", placeholder: "Europe/Berlin" },
  start: { label: "Not before", placeholder: "2030-01-31 09:00" },
  end: { label: "Not after", placeholder: "2030-12-31 18:00" },
};
const REPEATING = Object.keys(MODIFIERS);

// By their keys in actors.toml. A kind with no `label` takes no text.
const KINDS = {
  cron: { name: "Cron", label: "Expression", example: "30 2 * * mon-fri", modifiers: REPEATING },
  every: { name: "At an interval", label: "Interval", example: "15m", modifiers: REPEATING },
  daily_at: { name: "Daily", label: "Times of day", example: "02:30; 14:30", modifiers: REPEATING },
  quartz: { name: "Quartz", label: "Expression", example: "0 30 2 ? * *", modifiers: REPEATING },
  once: { name: "Once", label: "Date and time", example: "2030-01-31 09:00", modifiers: ["tz"] },
  after: { name: "After other tasks", label: "Their ids", example: "orders; users", modifiers: [] },
  on_mail: { name: "On mail", modifiers: [] },
  on_demand: { name: "On demand", modifiers: [] },
};

/** The kind is empty for a schedule that only Python can express. */
export function scheduleValues(task) {
  const keys = task.schedule_keys ?? {};
  const kind = Object.keys(KINDS).find((name) => name in keys) ?? "";
  const write = (part) => (typeof part === "number" ? durationText(part) : part);
  const parts = KINDS[kind]?.label && keys[kind] !== true ? [keys[kind]].flat() : [];
  const { tz = task.tz ?? BROWSER_ZONE, start = "", end = "" } = keys;
  return { kind, [kind]: parts.map(write).join("; "), tz, start, end };
}

/** The keys to send, or none if the schedule stays as it is. */
export function changedSchedule(values, task) {
  const [before, after] = [scheduleValues(task), values].map((each) => readKeys(each, task));
  return JSON.stringify(before) === JSON.stringify(after) ? {} : after;
}

function readKeys(values, task) {
  const { kind } = values;
  if (!kind) return {};
  // What the form has no field for, such as `within`, stays while the kind does.
  const keys = kind === scheduleValues(task).kind ? { ...task.schedule_keys } : {};
  keys[kind] = KINDS[kind].label ? readParts(kind, values[kind] ?? "") : (keys[kind] ?? true);
  for (const name of KINDS[kind].modifiers) keys[name] = values[name].trim() || undefined;
  return keys;
}

function readParts(kind, text) {
  const parts = text.split(kind === "daily_at" ? /[;,]/ : ";").map((part) => part.trim());
  const given = parts.filter(Boolean).map((part) => (kind === "every" ? numberOrText(part) : part));
  return given.length > 1 ? given : (given[0] ?? "");
}

/** Returns a function that describes the fields. It remembers the last preview. */
export function scheduleEditor(task) {
  let preview = { schedule: task.schedule, next_times: task.next_times, tz: task.tz };
  let timer;

  function previewSoon(form) {
    clearTimeout(timer);
    const thisTimer = (timer = setTimeout(async () => {
      const answer = await previewOf(form.values, task).catch((error) => ({ error }));
      if (timer !== thisTimer) return;
      preview = answer;
      form.redraw();
    }, TYPING_PAUSE));
  }

  return (form) => fieldGroup("Schedule", fields(form, task, previewSoon), reading(preview));
}

async function previewOf(values, task) {
  if (!values.kind) return task;
  const { label, example } = KINDS[values.kind];
  const keys = readKeys(values, task);
  if (keys[values.kind] === "") return { hint: `${label}: for example ${example}` };
  return { tz: keys.tz, ...(await post("schedule-preview", {}, { ...keys, id: task.id })) };
}

function fields(form, task, previewSoon) {
  const onChange = () => previewSoon(form);
  const { label, example, modifiers = [] } = KINDS[form.values.kind] ?? {};
  const names = Object.entries(KINDS).map(([kind, { name }]) => [kind, name]);
  const choices = Object.fromEntries(task.schedule_keys ? names : [["", "As it is"], ...names]);
  const main = { label, placeholder: example, wide: true, onChange };
  return [
    choiceField(form, "kind", { label: "Runs", choices, wide: !label, onChange }),
    label && textField(form, form.values.kind, main),
    modifiers.map((name) => textField(form, name, { ...MODIFIERS[name], onChange })),
  ];
}

function reading({ schedule, next_times, tz, error, hint }) {
  const times = next_times?.map((time) => h("li", inZone(time, tz)));
  return h(
    "output.preview",
    { "aria-label": "Reading" },
    error && h("p.cause", capitalized(error.message)),
    hint && h("p.muted", hint),
    schedule && [h("p", h("strong", capitalized(schedule))), h("ol", times)],
  );
}
