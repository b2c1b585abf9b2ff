/* exported aim */
/**
 * Answers "" when the mouse should now click the element, "done" when it needed no mouse, and
 * otherwise why it cannot be clicked.
 * @this {HTMLElement & Partial<HTMLOptionElement>}
 * @returns {string}
 */
function aim() {
  if (!this.isConnected) return "is no longer on the page; take a new browser_snapshot";
  if (this.matches(":disabled")) return "is disabled";

  // A drop-down's options are drawn outside the page.
  const select = this.localName === "option" && this.closest("select");
  if (select) {
    this.selected = select.multiple ? !this.selected : true;
    for (const type of ["input", "change"])
      select.dispatchEvent(new Event(type, { bubbles: true }));
    return "done";
  }

  this.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
  const box = this.getClientRects()[0];
  if (!box) return "is not visible";
  const root = /** @type {Document | ShadowRoot} */ (this.getRootNode());
  /** @type {(Element & Partial<HTMLElement>) | null} */
  const top = root.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
  if (!top || this.contains(top) || top.closest("label")?.control === this) return "";
  if (top.contains(this)) return "takes no clicks";
  const words = (top.innerText ?? "").trim().slice(0, 80).toWellFormed();
  return `is covered by a <${top.localName}> ${JSON.stringify(words)}; deal with that first`;
}
