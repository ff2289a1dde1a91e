// Keeping the keyboard's place while the document changes.

/** If `change` removes the row that has the focus, it goes to the next row, or to `container`. */
export function keepingFocus(container, change) {
  const focused = document.activeElement;
  if (!container.contains(focused)) return change();
  const row = focused.closest("tr, li");
  const neighbour = (row?.nextElementSibling ?? row?.previousElementSibling)?.querySelector("a");
  change();
  if (container.contains(document.activeElement)) return;
  [focused, neighbour, container].find((each) => each?.isConnected).focus({ preventScroll: true });
}
