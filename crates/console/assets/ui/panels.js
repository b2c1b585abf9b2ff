// The parts that pages are put together from.

import { iconButton } from "./button.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */
/** @import { Icon } from "./icons.js" */
/** @typedef {"good" | "warn" | "bad" | "info" | "plain"} Tone */
/** @typedef {{ title: string, about?: string, actions?: Child }} Heading */

/** @param {Child[]} children */
export const stack = (...children) => h("div", { class: "stack" }, ...children);
/** @param {Child[]} children */
export const row = (...children) => h("div", { class: "row" }, ...children);
/** @param {Child[]} children */
export const columns = (...children) => h("div", { class: "columns" }, ...children);
/** @param {Child[]} children */
export const sheet = (...children) => h("div", { class: "card" }, ...children);
/** @param {string} text */
export const muted = (text) => h("span", { class: "muted" }, text);
/** @param {string} text Someone else's, of any length. */
export const clipped = (text) => h("span", { class: "clip", title: text }, text);

/**
 * @param {Heading & { trail?: [label: string, href: string][], status?: Child }} heading
 * @param {Child[]} children
 */
export function page({ title, about, actions, trail, status }, ...children) {
  const crumbs = trail?.flatMap(([label, href]) => [
    h("a", { href }, label),
    h("span", { "aria-hidden": "true" }, "/"),
  ]);
  const words = h(
    "div",
    {},
    crumbs && h("nav", { class: "trail", "aria-label": "Breadcrumb" }, crumbs),
    row(h("h1", { tabindex: -1 }, title), status),
    about && h("p", {}, about),
  );
  return stack(h("header", { class: "heading" }, words, row(actions)), ...children);
}

/**
 * A table goes in as it is, and anything that wants margins in a `stack`.
 * @param {Heading} heading
 * @param {Child[]} children
 */
export function card({ title, about, actions }, ...children) {
  const words = h("div", {}, h("h2", {}, title), about && h("p", {}, about));
  return h(
    "section",
    { class: "card", "aria-label": title },
    h("div", { class: "heading" }, words, actions && row(actions)),
    ...children,
  );
}

/**
 * @param {string} text
 * @param {Tone} [tone]
 */
export function badge(text, tone = "plain") {
  return h("span", { class: `badge ${tone}` }, text);
}

/**
 * @param {Tone} tone
 * @param {Child} message
 * @param {Child} [action]
 */
export function notice(tone, message, action) {
  const role = tone === "bad" && "alert";
  return h(
    "div",
    { class: `notice ${tone}`, role },
    icon(tone === "good" ? "check" : "alert"),
    h("p", {}, message),
    action,
  );
}

/**
 * @param {Icon} picture
 * @param {string} title
 * @param {string} advice
 * @param {Child} [action]
 */
export function empty(picture, title, advice, action) {
  return h(
    "div",
    { class: "empty" },
    icon(picture),
    h("strong", {}, title),
    h("p", {}, advice),
    action,
  );
}

/** @param {[label: string, value: string, note: string][]} figures */
export function figures(figures) {
  const tiles = figures.map(([label, value, note]) =>
    h(
      "div",
      { class: "card" },
      h("dt", {}, label),
      h("dd", { class: "value" }, value),
      h("dd", { class: "hint" }, note),
    ),
  );
  return h("dl", { class: "figures" }, tiles);
}

/** @param {Record<string, Child>} facts Those without a value are left out. */
export function facts(facts) {
  const pairs = Object.entries(facts).flatMap(([label, value]) =>
    value ? [h("dt", {}, label), h("dd", {}, value)] : [],
  );
  return h("dl", { class: "facts" }, pairs);
}

/**
 * @param {string} label
 * @param {string} text
 */
export function code(label, text) {
  const block = h("pre", { tabindex: 0, role: "group", "aria-label": label }, text);
  const copy = iconButton("copy", `Copy: ${label}`, async () => {
    // Browsers keep the clipboard from pages on plain HTTP, where the selection has to do.
    getSelection()?.selectAllChildren(block);
    if (!isSecureContext) return;
    await navigator.clipboard.writeText(text);
    fill(copy, icon("check"));
  });
  return h("div", { class: "code" }, block, copy);
}
