// The stream of pulses, each of which means "look again". EventSource cannot send a token.

import { request } from "./api.js";

const LONGEST_SILENCE = 8000; // the server sends a pulse at least every two seconds
const RETRY_AFTER = 1000;

export async function followPulses({ onPulse, onRefusal, onConnection }) {
  for (;;) {
    await untilVisible();
    const error = await listen(() => {
      onConnection("live");
      onPulse();
    }).catch((error) => error);
    if (document.hidden) continue;
    onConnection(error?.isRefusal ? "connecting" : "lost");
    if (error?.isRefusal) onRefusal();
    await new Promise((resolve) => setTimeout(resolve, RETRY_AFTER));
  }
}

/** A hidden tab hangs up: it costs the scheduler nothing, and frees one of six connections. */
async function listen(onPulse) {
  const line = new AbortController();
  const startWatchdog = () => setTimeout(() => line.abort(), LONGEST_SILENCE);
  let watchdog = startWatchdog();
  try {
    const response = await request("GET", "events", { pulse: true }, { signal: line.signal });
    const reader = response.body.getReader();
    while (!(await reader.read()).done && !document.hidden) {
      clearTimeout(watchdog);
      watchdog = startWatchdog();
      onPulse();
    }
  } finally {
    clearTimeout(watchdog);
    line.abort();
  }
}

async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
  }
}
