// A question or a form, which waits for its answer.

import { h, render } from "../lib/dom.js";
import { capitalized } from "../lib/format.js";

/**
 * `content(form)` describes the fields, whose text is in `form.values`. If `submit(values)` throws,
 * the form stays open and says why. Resolves to what it returned, or to nothing if cancelled.
 */
export function openForm({ title, verb, values = {}, content, submit, danger = false }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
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

  function redraw() {
    const cancel = { type: "button", autofocus: danger, onclick: () => dialog.close() };
    const footer = h(
      "footer",
      refusal && h("p.cause", { role: "alert" }, capitalized(refusal.message)),
      h(
        "div.buttons",
        h("button", cancel, "Cancel"),
        h(danger ? "button.danger" : "button.primary", { "aria-disabled": busy && "true" }, verb),
      ),
    );
    const heading = h("h2", { id: "dialog-title" }, title);
    render(dialog, h("form", { onsubmit }, heading, content(form), footer));
  }

  dialog.setAttribute("aria-labelledby", "dialog-title");
  // The second half of the double click that opened it must not answer it.
  dialog.onclick = (event) => event.detail < 2 || !event.target.closest("button");
  redraw();
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(result);
    };
  });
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
