// What is failing now, by kind.

import { get } from "../app/api.js";
import { card, empty, heading } from "../parts/cards.js";
import { errorList } from "../parts/errors.js";

export const title = () => "Errors";

export const load = () => get("errors");

export function draw({ items }) {
  const about = "Tasks that are failing, or have a job left to repair, by code and class of error.";
  return [
    heading("Errors", about),
    card({}, items.length > 0 ? errorList(items) : empty("Nothing is failing")),
  ];
}
