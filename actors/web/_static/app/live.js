// The stream of pulses, each of which means "look again". EventSource cannot send a token.

import { request } from "./api.js";

const LONGEST_SILENCE = 8000; // the server sends a pulse at least every two seconds
const RETRY_AFTER = 1000;
const POLL = 2000;

export async function followPulses({ onPulse, onRefusal, onConnection }) {
  for (;;) {
    await untilVisible();
    const { polls, error } = await listen(() => {
      onConnection("live");
      onPulse();
    }).catch((error) => ({ error }));
    if (polls) await sleep(POLL);
    if (polls || document.hidden) continue;
    onConnection(error?.isRefusal ? "connecting" : "lost");
    if (error?.isRefusal) onRefusal();
    await sleep(RETRY_AFTER);
  }
}

/** A hidden tab hangs up: it costs the scheduler nothing, and frees one of six connections. */
async function listen(onPulse) {
  const line = new AbortController();
  const startWatchdog = () => setTimeout(() => line.abort(), LONGEST_SILENCE);
  let watchdog = startWatchdog();
  try {
    const response = await request("GET", "events", { pulse: true }, { signal: line.signal });
    // A server that keeps no stream open, such as Django, answers at once and is asked again.
    if (response.status === 204) {
      onPulse();
      return { polls: true };
    }
    const reader = response.body.getReader();
    while (!(await reader.read()).done && !document.hidden) {
      clearTimeout(watchdog);
      watchdog = startWatchdog();
      onPulse();
    }
    return {};
  } finally {
    clearTimeout(watchdog);
    line.abort();
  }
}

const sleep = (time) => new Promise((resolve) => setTimeout(resolve, time));

async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
  }
}
