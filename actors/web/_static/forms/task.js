// Editing a task, and making a new one like it.

import { patch, post } from "../app/api.js";
import { go } from "../app/routes.js";
import { h } from "../lib/dom.js";
import { openForm } from "../parts/dialog.js";
import { dataField, dataValues, editedData } from "./data.js";
import { fieldGroup, textField } from "./fields.js";
import { changedOptions, optionFields, optionValues } from "./options.js";
import { changedSchedule, scheduleEditor, scheduleValues } from "./schedule.js";

export function editTask(task) {
  const lasting = task.app === null ? "" : " They outlast restarts, until you reset them.";
  return openTaskForm(task, {
    title: ["Edit ", h("bdi", task.id)],
    verb: "Save",
    introduction: () => h("p.muted", `Changes hold from the next job on.${lasting}`),
    async save(changes) {
      if (Object.keys(changes).length === 0) return "Nothing was changed";
      await patch("tasks/-", { name: task.id }, changes);
      return `Saved ${task.id}`;
    },
  });
}

export function copyTask(task) {
  const idField = { label: "Id", wide: true, required: true };
  return openTaskForm(task, {
    title: ["New task like ", h("bdi", task.id)],
    verb: "Add",
    introduction: (form) => [
      h("p.muted", "It runs the same code: ", h("code", task.task)),
      fieldGroup(null, textField(form, "id", idField)),
    ],
    async save(changes, values) {
      const { id } = await post("tasks", {}, { ...changes, id: values.id.trim(), like: task.id });
      go("task", { id });
      return `Added ${id}`;
    },
  });
}

function openTaskForm(task, { introduction, save, ...labels }) {
  const scheduleFields = scheduleEditor(task);
  return openForm({
    ...labels,
    values: { ...scheduleValues(task), ...dataValues(task), ...optionValues(task) },
    content: (form) => [
      introduction(form),
      scheduleFields(form),
      fieldGroup(null, dataField(form, "A JSON object: the task's arguments.")),
      optionFields(form, task),
    ],
    submit(values) {
      const changes = { ...changedSchedule(values, task), ...changedOptions(values, task) };
      return save({ ...changes, ...editedData(values, task) }, values);
    },
  });
}
