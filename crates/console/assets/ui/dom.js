// The one way that elements are made. Strings become text nodes and are never parsed.

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * A function under `onclick` listens for `click`. `false` and `undefined` leave an attribute out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat().flatMap((child) => child || []));
}

let ids = 0;

export function uniqueId() {
  return `e${++ids}`;
}

/**
 * Where an arrow key, Home or End leads in a list, or nothing for any other key.
 * @param {KeyboardEvent} event
 * @param {"horizontal" | "vertical"} direction
 * @param {number} index
 * @param {number} count
 */
export function step(event, direction, index, count) {
  const [back, on] =
    direction === "vertical" ? ["ArrowUp", "ArrowDown"] : ["ArrowLeft", "ArrowRight"];
  const target = { [back]: index - 1, [on]: index + 1, Home: 0, End: count - 1 }[event.key];
  if (target === undefined || event.altKey || event.metaKey) return undefined;
  event.preventDefault();
  return Math.max(0, Math.min(count - 1, target));
}
