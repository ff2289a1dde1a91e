// What the server has said of itself, and of what this viewer may do.

export const HOW_TO_EDIT =
  "Editing is off. Turn it on with actors run --editable, or with editable=True.";

let latest = null;

export const serverStatus = () => latest;

export function setServerStatus(status) {
  latest = status;
}

export const maySteer = () => latest?.role === "admin";

export const mayEdit = () => maySteer() && latest.editable;

/** Mounted in a web application, the server may have no scheduler of its own. */
export const hasScheduler = () => latest?.node != null;
