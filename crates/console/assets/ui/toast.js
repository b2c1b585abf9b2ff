// A passing word on something that just happened, which screen readers also announce.

import { h } from "./dom.js";

const SHOWN_MS = 4000;

export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {string} message */
export function toast(message) {
  const line = toasts.appendChild(h("p", {}, message));
  setTimeout(() => line.remove(), SHOWN_MS);
}
