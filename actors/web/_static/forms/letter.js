// A letter for a task that waits for one.

import { postToTask } from "../app/api.js";
import { h } from "../lib/dom.js";
import { parseJson } from "../lib/text.js";
import { openForm } from "../parts/dialog.js";
import { fieldGroup, textArea, textField } from "./fields.js";

const HINT = 'JSON, such as true, "some text" or {"approved": true}.';

export function sendLetter({ id, topic }) {
  return openForm({
    title: ["Send a letter to ", h("bdi", id)],
    verb: "Send",
    values: { topic },
    content: (form) =>
      fieldGroup(
        null,
        textField(form, "topic", { label: "Topic", wide: true }),
        textArea(form, "message", { label: "Message", hint: HINT, rows: 4, required: true }),
      ),
    async submit({ topic, message }) {
      await postToTask({ id }, "post", { topic: topic.trim() || null, message: parsed(message) });
      return `Sent a letter to ${id}`;
    },
  });
}

function parsed(text) {
  try {
    return parseJson(text);
  } catch {
    throw new Error("the message is not JSON: put text in double quotes");
  }
}
