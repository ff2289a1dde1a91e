// Starts the page: it shows the view that the address names, and looks again at every pulse.

import { takeTokenFromLink } from "./app/api.js";
import { changes } from "./app/changes.js";
import { followPulses } from "./app/live.js";
import { draw, load, loadUnlessLocked, loadUnlessResting, setConnection } from "./app/screen.js";

takeTokenFromLink();
addEventListener("hashchange", takeTokenFromLink);
addEventListener("hashchange", load);
changes.addEventListener("reload", load);
changes.addEventListener("redraw", draw);
setInterval(draw, 1000); // "in 4 s" counts down between answers

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select, textarea")) {
    event.preventDefault();
    search.focus();
  }
});

load();
followPulses({
  onPulse: loadUnlessResting,
  onRefusal: loadUnlessLocked,
  onConnection: setConnection,
});
