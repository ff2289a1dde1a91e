// Talking to the server.

import { parseJson } from "../lib/text.js";

const PATIENCE = 20_000;
const TOKEN_KEY = `actors token ${location.pathname}`;

// Django's answers name the header and the token that its CSRF check wants with a change.
let csrf = {};

export const token = {
  get: () => localStorage.getItem(TOKEN_KEY),
  set: (value) => localStorage.setItem(TOKEN_KEY, value),
  forget: () => localStorage.removeItem(TOKEN_KEY),
};

/** Keep the token of a sign-in link, which is in the hash so that no server or proxy logs it. */
export function takeTokenFromLink() {
  const found = location.hash.match(/^#token=([!-~]+)$/);
  if (!found) return;
  token.set(found[1]);
  history.replaceState(null, "", "#/");
}

/** Its `status` is 0 if the server did not answer. */
export class ApiError extends Error {
  constructor(status, message, body = {}) {
    super(message);
    this.status = status;
    this.wantsToken = status === 401 && body.token !== false;
    this.isRefusal = status === 401 || status === 403;
  }
}

export const get = (path, parameters) => json("GET", path, parameters);
export const post = (path, parameters, body) => json("POST", path, parameters, body);
export const patch = (path, parameters, body) => json("PATCH", path, parameters, body);
export const remove = (path, parameters) => json("DELETE", path, parameters);

// The name goes in the query, where no browser or proxy rewrites a slash or "..".
export const postToTask = ({ id }, action, body) => post(`tasks/-/${action}`, { name: id }, body);

async function json(method, path, parameters, body) {
  const signal = AbortSignal.timeout(PATIENCE);
  const response = await request(method, path, parameters, { body, signal });
  return response.text().then(parseJson).catch(noAnswer);
}

export async function request(method, path, parameters = {}, { body, signal }) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const headers = {
    ...(token.get() && { Authorization: `Bearer ${token.get()}` }),
    ...(method !== "GET" && csrf),
    ...(body && { "Content-Type": "application/json" }),
  };
  const options = { method, headers, body: JSON.stringify(body), signal };
  const response = await fetch(`api/${path}?${query}`, options).catch(noAnswer);
  const csrfHeader = response.headers.get("X-CSRF-Header");
  if (csrfHeader) csrf = { [csrfHeader]: response.headers.get("X-CSRF-Token") };
  if (response.ok) return response;
  const { status } = response;
  const answer = await response.json().catch(() => ({})); // a proxy's error page is not JSON
  throw new ApiError(status, answer.error ?? `the server answered ${status}`, answer);
}

function noAnswer() {
  throw new ApiError(0, "the server does not answer");
}
