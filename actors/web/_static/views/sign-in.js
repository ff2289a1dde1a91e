// Asking for the token.

import { get, token } from "../app/api.js";
import { redraw } from "../app/changes.js";
import { h } from "../lib/dom.js";

let tries = 0;
let checking = false;
let failure; // why the token could not be checked

export function signIn() {
  return h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", "Sign in"),
    h("p.muted", "This dashboard needs its token. The browser keeps it until you sign out."),
    h("p.muted", "If you have set none, the scheduler's terminal or log says where to find it."),
    h("label", { for: "token" }, "Token"),
    h("input", {
      id: "token",
      type: "password",
      autocomplete: "current-password",
      pattern: String.raw`\s*[!-~]+\s*`, // all that a header can carry
      required: true,
      autofocus: true,
    }),
    token.get() && !checking && h("p.cause", { role: "alert" }, refusal()),
    h("button.primary", "Sign in"),
  );
}

function refusal() {
  if (failure) return `The token could not be checked: ${failure.message}.`;
  if (tries === 0) return "The token that this browser kept is no longer right.";
  return tries === 1 ? "The token is wrong." : `The token is wrong again (try ${tries}).`;
}

async function onsubmit(event) {
  event.preventDefault();
  const field = event.target.elements.token;
  checking = true;
  token.set(field.value.trim());
  const error = await get("status").then(
    () => null,
    (error) => error,
  );
  tries = error?.wantsToken ? tries + 1 : 0;
  failure = error?.wantsToken ? null : error;
  if (error) field.select();
  else location.reload(); // which starts the stream at once
  checking = !error;
  redraw();
}
