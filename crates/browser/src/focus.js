/* exported focusFor */
/**
 * Answers "" when the element is ready for the keyboard, "done" when it needed none, and otherwise
 * why it cannot take the text.
 * @this {HTMLInputElement & Pick<HTMLSelectElement, "options">}
 * @param {string} text
 * @returns {string}
 */
function focusFor(text) {
  if (!this.isConnected) return "is no longer on the page; take a new browser_snapshot";
  if (this.matches(":disabled") || this.readOnly) return "is disabled or read-only";
  const changed = () => {
    for (const type of ["input", "change"]) this.dispatchEvent(new Event(type, { bubbles: true }));
    return "done";
  };
  this.focus();

  if (this.localName === "select") {
    const option = [...this.options].find((option) => [option.label, option.value].includes(text));
    if (!option) return "has no such option";
    option.selected = true;
    return changed();
  }

  // These are pickers, whose keys depend on the locale.
  const pickers = ["date", "time", "datetime-local", "month", "week", "color", "range"];
  if (this.localName === "input" && pickers.includes(this.type)) {
    const before = this.value;
    this.value = text;
    if (this.value === text) return changed();
    this.value = before;
    return `takes a ${this.type} as HTML writes it, such as 2030-01-31, 13:45 or #00ff00`;
  }

  if (!this.matches(":read-write")) return "is not a text field; use browser_click";
  if (!this.matches(":focus")) return "cannot take the focus, so it may be hidden";
  if (this.select) this.select();
  else this.ownerDocument.getSelection()?.selectAllChildren(this);
  return "";
}
