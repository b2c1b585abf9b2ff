// Buttons. One whose work takes time ignores further presses, and reports a failure.

import { h } from "./dom.js";
import { reason } from "./format.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

/** @import { Icon } from "./icons.js" */

/**
 * Marks `control` as busy while `work` runs. It is not disabled, which would drop the focus.
 * @param {HTMLElement} control
 * @param {() => unknown} work
 */
export async function whileBusy(control, work) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true";
  try {
    await work();
  } finally {
    control.ariaDisabled = null;
  }
}

/**
 * @param {string} label
 * @param {() => unknown} action
 * @param {{ kind?: "primary" | "danger" | "quiet", icon?: Icon }} [look]
 */
export function button(label, action, look = {}) {
  const onclick = () => whileBusy(element, action).catch((error) => toast(reason(error)));
  /** @type {HTMLButtonElement} */
  const element = h(
    "button",
    { type: "button", class: `button ${look.kind ?? ""}`, onclick },
    look.icon && icon(look.icon),
    label,
  );
  return element;
}

/**
 * @param {Icon} name
 * @param {string} label
 * @param {() => unknown} action
 */
export function iconButton(name, label, action) {
  const element = button("", action, { kind: "quiet", icon: name });
  element.ariaLabel = element.title = label;
  return element;
}

/**
 * The button that most pages have one of.
 * @param {string} label
 * @param {() => unknown} action
 */
export function addButton(label, action) {
  return button(label, action, { kind: "primary", icon: "add" });
}
