// The views by their name in the address. Each has `title(route)`, `load(route)`, which fetches
// its data, and `draw(data, route)`.

import * as actors from "./actors.js";
import * as errors from "./errors.js";
import * as groups from "./groups.js";
import * as job from "./job.js";
import * as limits from "./limits.js";
import * as nodes from "./nodes.js";
import * as overview from "./overview.js";
import * as runs from "./runs.js";
import * as task from "./task.js";
import * as tasks from "./tasks.js";
import * as tree from "./tree.js";

export const VIEWS = new Map(
  Object.entries({ overview, tasks, task, job, errors, runs, actors, groups, limits, tree, nodes }),
);
