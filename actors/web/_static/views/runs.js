// The history of all tasks.

import { attempts, loadAttempts } from "../parts/attempts.js";
import { heading } from "../parts/cards.js";

const PAGE_SIZE = 25;

export const title = () => "Runs";

export async function load(route) {
  try {
    return await loadAttempts(route, route.filters.task_id?.trim(), PAGE_SIZE);
  } catch (error) {
    if (error.status === 404) return { items: [], next: null }; // an id that is half typed
    throw error;
  }
}

export function draw(page, route) {
  const about = "Attempts that have ended, and jobs that never started, newest first.";
  return [heading("Runs", about), attempts(page, route, { withTask: true })];
}
