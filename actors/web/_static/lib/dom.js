// Describing elements, and bringing the document in line with a description.
//
// Elements are updated in place, so focus, selection and scrolling outlast a refresh.
// Text only ever becomes text nodes: nothing here parses HTML.

const SVG_TAGS = new Set(["svg", "path"]);
const described = new WeakMap();

/** `h("a.quiet", { href }, "text")`. The props are optional; a `key` names an item of a list. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const given = rest[0]?.constructor === Object ? rest.shift() : {};
  const { key, style = {}, ...props } = given;
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return new Description(tag, key, props, style, rest);
}

class Description {
  constructor(tag, key, props, style, children) {
    Object.assign(this, { tag, key, props, style, children });
  }
}

/** Make these the children of `parent`. Null, undefined and false stand for nothing. */
export function render(parent, ...children) {
  const wanted = identified(children);
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const identity = described.get(node)?.identity;
    if (wanted.has(identity)) kept.set(identity, node);
    else node.remove();
  }
  let place = parent.firstChild;
  for (const [identity, child] of wanted) {
    const node = kept.get(identity) ?? create(child);
    if (child instanceof Description) update(node, described.get(node)?.child, child);
    else if (node.data !== String(child)) node.data = child;
    described.set(node, { identity, child });
    if (node === place) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** By key, or else by position, in which a list counts as one: its length moves no sibling. */
function identified(children, path = "", found = new Map()) {
  children.forEach((child, index) => {
    if (Array.isArray(child)) identified(child, `${path}${index}.`, found);
    else if (child != null && child !== false) {
      const name = child.key === undefined ? index : `#${child.key}`;
      found.set(`${path}${child.tag ?? "text"} ${name}`, child);
    }
  });
  return found;
}

function create({ tag }) {
  if (tag === undefined) return document.createTextNode("");
  if (SVG_TAGS.has(tag)) return document.createElementNS("http://www.w3.org/2000/svg", tag);
  return document.createElement(tag);
}

function update(element, before, after) {
  render(element, ...after.children); // first, as a select's value needs its options
  const isField = element.matches("input, select, textarea");
  for (const [name, value] of changes(before?.props, after.props)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "value" && isField) continue;
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  // Compared with the field itself, which the user changes too.
  const { value } = after.props;
  if (isField && value !== undefined && element.value !== value) element.value = value;
  // The content security policy forbids a style attribute, but not this.
  for (const [name, value] of changes(before?.style, after.style)) {
    element.style.setProperty(name, value ?? "");
  }
}

function changes(before = {}, after) {
  const names = Object.keys({ ...before, ...after });
  return names.filter((name) => before[name] !== after[name]).map((name) => [name, after[name]]);
}
