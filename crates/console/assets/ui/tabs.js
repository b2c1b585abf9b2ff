// Tabs. Every panel stays in the page, so that switching loses nothing that was typed.

import { h, step, uniqueId } from "./dom.js";
import { stack } from "./panels.js";

/** @import { Child } from "./dom.js" */

/**
 * @param {string} label
 * @param {Record<string, Child>} contents By title. Those without content are left out.
 * @param {{ first?: string | null, onselect?: (title: string) => void }} [options]
 */
export function tabs(label, contents, { first, onselect } = {}) {
  const titles = Object.keys(contents).filter((title) => contents[title]);
  const parts = titles.map((title, index) => {
    const id = uniqueId();
    const choose = (/** @type {number | undefined} */ to) => {
      if (to === undefined) return;
      show(to)?.focus();
      onselect?.(titles[to] ?? title);
    };
    const tab = h(
      "button",
      {
        id,
        type: "button",
        role: "tab",
        onclick: () => choose(index),
        onkeydown: (event) => choose(step(event, "horizontal", index, titles.length)),
      },
      title,
    );
    const panel = h(
      "div",
      { class: "stack", role: "tabpanel", "aria-labelledby": id },
      contents[title],
    );
    return { tab, panel };
  });

  /**
   * @param {number} selected
   * @returns {HTMLElement | undefined}
   */
  function show(selected) {
    for (const [index, { tab, panel }] of parts.entries()) {
      panel.hidden = index !== selected;
      tab.ariaSelected = String(index === selected);
      tab.tabIndex = index === selected ? 0 : -1;
    }
    return parts[selected]?.tab;
  }
  show(Math.max(0, titles.indexOf(first ?? "")));

  const list = h(
    "div",
    { class: "tabs", role: "tablist", "aria-label": label },
    parts.map((part) => part.tab),
  );
  const node = stack(
    list,
    parts.map((part) => part.panel),
  );
  // A browser cannot point at an invalid field that is hidden.
  node.addEventListener(
    "invalid",
    () => show(parts.findIndex(({ panel }) => panel.querySelector(":invalid:not([form])"))),
    true,
  );
  return node;
}
