// Instants. "Now" is the scheduler's, since the browser's clock may be wrong.

let aheadOfBrowser = 0;

export function setNow(instant) {
  aheadOfBrowser = Date.parse(instant) - Date.now();
}

export const secondsSince = (instant) => (Date.now() + aheadOfBrowser - Date.parse(instant)) / 1000;

export const secondsBetween = (start, end) => (Date.parse(end) - Date.parse(start)) / 1000;

const DAY = { month: "short", day: "numeric" };
const MINUTE = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const SECOND = { ...MINUTE, second: "2-digit" };

function formatter(options) {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (instant) => format.format(new Date(instant));
}

export const timeOfDay = formatter(MINUTE);
export const weekdayAndTime = formatter({ weekday: "short", ...MINUTE });
export const dayAndMinute = formatter({ ...DAY, ...MINUTE });
export const dayAndTime = formatter({ ...DAY, ...SECOND });
export const inFull = formatter({ year: "numeric", ...DAY, ...SECOND, timeZoneName: "short" });

export const BROWSER_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** In a schedule's own zone, if the browser knows it. */
export function inZone(instant, timeZone) {
  const options = { weekday: "short", year: "numeric", ...DAY, ...SECOND, timeZoneName: "short" };
  try {
    return formatter({ ...options, timeZone: timeZone ?? undefined })(instant);
  } catch {
    return formatter(options)(instant);
  }
}

export function spanOfInstant(instant) {
  const since = Date.parse(instant);
  return { since: new Date(since).toISOString(), until: new Date(since + 1).toISOString() };
}

/** From one midnight to the next in the browser's zone, for a day such as "2030-01-31". */
export function spanOfDay(day) {
  const start = new Date(`${day}T00:00`);
  if (!(start.getFullYear() >= 1970)) return {}; // none, or its year is still being typed
  const end = new Date(start.getFullYear(), start.getMonth(), start.getDate() + 1);
  return { since: start.toISOString(), until: end.toISOString() };
}
