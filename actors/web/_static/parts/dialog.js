// A question or a form, which waits for its answer.

import { h, render } from "../lib/dom.js";
import { capitalized } from "../lib/format.js";

/**
 * `content(form)` describes the fields, whose text is in `form.values`. If `submit(values)` throws,
 * the form stays open and says why. Resolves to what it returned, or to nothing if cancelled.
 */
export function openForm({ title, verb, values = {}, content, submit, danger = false }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const titleId = `dialog-title-${document.querySelectorAll("dialog").length}`;
  const form = { values, redraw };
  let busy = false;
  let refusal, result;

  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    [busy, refusal] = [true, null];
    redraw();
    try {
      result = await submit(values);
      dialog.close();
    } catch (error) {
      [busy, refusal] = [false, error];
      redraw();
    }
  }

  /** What has been sent cannot be called back, and closing would make it seem so. */
  function closeUnlessBusy(event) {
    event.preventDefault();
    if (!busy) dialog.close();
  }

  function redraw() {
    const cancel = {
      type: "button",
      autofocus: danger,
      "aria-disabled": busy && "true",
      onclick: closeUnlessBusy,
    };
    const footer = h(
      "footer",
      refusal && h("p.cause", { role: "alert" }, inOwnWords(refusal.message, dialog)),
      h(
        "div.buttons",
        h("button", cancel, "Cancel"),
        h(danger ? "button.danger" : "button.primary", { "aria-disabled": busy && "true" }, verb),
      ),
    );
    const heading = h("h2", { id: titleId }, title);
    render(dialog, h("form", { onsubmit }, heading, content(form), footer));
  }

  dialog.setAttribute("aria-labelledby", titleId);
  // The second half of the double click that opened it must not answer it.
  dialog.onclick = (event) => event.detail < 2 || !event.target.closest("button");
  dialog.oncancel = closeUnlessBusy;
  const close = () => dialog.close();
  addEventListener("hashchange", close);
  redraw();
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      removeEventListener("hashchange", close);
      dialog.remove();
      resolve(result);
    };
  });
}

/** The server begins with its own name for a field, where the form has a label. */
function inOwnWords(message, dialog) {
  const label = (key) => dialog.querySelector(`label[for="field-${key}"]`)?.textContent ?? key;
  return capitalized(message.replace(/^\w+/, label));
}

export function confirmed(verb, subject, consequence) {
  return openForm({
    title: [`${verb} `, h("bdi", subject), "?"],
    verb,
    danger: true,
    content: () => h("p.muted", consequence),
    submit: () => true,
  });
}
