// Text that comes from users and their programs.

const ESCAPE_CODES = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)?|[ -/]*[0-~])/g;

/** As a terminal would leave it: no escape codes, and of a line that was redrawn, the last. */
export function plainText(text) {
  const lastDrawn = (line) => line.split("\r").findLast(Boolean) ?? "";
  return text.replace(ESCAPE_CODES, "").split("\n").map(lastDrawn).join("\n");
}

/** A whole number that is too long for JavaScript keeps its digits when it is written again. */
export function parseJson(text) {
  return JSON.parse(text, (_key, value, context) => {
    const rounded = Number.isInteger(value) && !Number.isSafeInteger(value);
    return rounded && context ? JSON.rawJSON(context.source) : value;
  });
}

export const indentedJson = (value) => JSON.stringify(value, null, 2);
