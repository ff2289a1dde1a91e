// The address holds the view and its filters, as in #/tasks?status=paused, so it can be shared.

const TYPING_PAUSE = 200;

let typed = {}; // changes that are not in the address yet
let typingTimer;

addEventListener("popstate", forgetTyping);

export function currentRoute() {
  const [, name, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const { cursor, ...filters } = Object.fromEntries(new URLSearchParams(query));
  // The cursors of all the pages so far, since the API only pages forwards.
  const cursors = new URLSearchParams(query).getAll("cursor");
  return { address: location.hash, name: name || "overview", filters, cursor, cursors };
}

export function href(name, filters = {}, cursors = []) {
  const pairs = [...Object.entries(filters), ...cursors.map((each) => ["cursor", each])];
  const query = new URLSearchParams(pairs.filter(([, value]) => value)).toString();
  return `#/${name}${query && "?"}${query}`;
}

/** What the controls show: the view on the screen may still be that of older filters. */
export const chosenFilters = () => ({ ...currentRoute().filters, ...typed });

/** Change some filters of the current view, and go back to its first page. */
export function filter(changes) {
  const filters = { ...chosenFilters(), ...changes };
  forgetTyping();
  location.replace(href(currentRoute().name, filters));
}

/** The same, when the typing pauses or another filter changes. */
export function filterSoon(changes) {
  Object.assign(typed, changes);
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => filter({}), TYPING_PAUSE);
}

function forgetTyping() {
  typed = {};
  clearTimeout(typingTimer);
}

export function go(name, filters) {
  location.hash = href(name, filters);
}
