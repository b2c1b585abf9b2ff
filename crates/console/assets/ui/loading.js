// A part of a page that waits for the API: a placeholder, then its content or a way to try again.

import { button } from "./button.js";
import { fill, h } from "./dom.js";
import { reason } from "./format.js";
import { empty } from "./panels.js";

/** @import { Child } from "./dom.js" */

export function skeleton() {
  return h(
    "div",
    { class: "skeleton" },
    h("span", { class: "unseen" }, "Loading"),
    [0, 1, 2, 3].map(() => h("i")),
  );
}

/**
 * @param {unknown} error
 * @param {() => unknown} retry
 */
export function failure(error, retry) {
  const message = empty(
    "alert",
    "This could not be loaded",
    reason(error),
    button("Try again", retry),
  );
  message.classList.add("bad");
  message.role = "alert";
  return message;
}

/**
 * What is shown stays until a reload has its replacement, and only the latest reload counts.
 * @param {() => Promise<Child>} render
 */
export function loaded(render) {
  const node = h("div", {}, skeleton());
  let latest = 0;
  async function update(/** @type {boolean} */ ifChanged) {
    const turn = ++latest;
    node.ariaBusy = "true";
    const content = await render().catch((error) => failure(error, reload));
    if (turn !== latest) return;
    const scrolled = node.firstElementChild?.scrollLeft;
    const fresh = h("div", {}, content);
    // Leaving equal content alone keeps its selection, its scrolling and a click that is under way.
    if (!(ifChanged && fresh.textContent === node.textContent))
      keepingFocus(node, () => fill(node, [...fresh.childNodes]));
    node.firstElementChild?.scrollTo({ left: scrolled });
    node.ariaBusy = null;
  }
  const reload = () => update(false);
  reload();
  return { node, reload, refresh: () => update(true) };
}

/**
 * If `change` removes the focused control, the focus goes to the one that reads the same, or else
 * to `region`, so that the keyboard is not thrown back to the top of the page.
 * @param {HTMLElement} region
 * @param {() => void} change
 */
function keepingFocus(region, change) {
  const before = document.activeElement;
  const inside = region.contains(before);
  change();
  if (!inside || !before || before.isConnected) return;
  const label = (/** @type {Element} */ control) => control.ariaLabel ?? control.textContent;
  const controls = /** @type {NodeListOf<HTMLElement>} */ (
    region.querySelectorAll("a, button:enabled")
  );
  region.tabIndex = -1;
  ([...controls].find((control) => label(control) === label(before)) ?? region).focus({
    preventScroll: true,
  });
}

/**
 * Runs `work` again and again until the page is left, but not while its tab is hidden.
 * @param {AbortSignal} left
 * @param {number} milliseconds Between one run's end and the next one's start.
 * @param {() => unknown} work
 */
export async function repeat(left, milliseconds, work) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
    if (left.aborted) return;
    if (!document.hidden) await work();
  }
}
