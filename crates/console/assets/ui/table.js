// Tables. A long list is shown a page at a time, so its length never matters to the browser.

import { button } from "./button.js";
import { h, step } from "./dom.js";
import { loaded, repeat } from "./loading.js";
import { muted } from "./panels.js";

/** @import { Child } from "./dom.js" */
/** @import { List } from "../api/records.js" */
/**
 * @template Item
 * @typedef {[title: string, cell: (item: Item) => Child, kind?: "number" | "actions" | "prose" | "mono" | "long"]} Column
 */

const PAGE_ROWS = 50;
const LIVE_EVERY_MS = 1500;

/**
 * The up and down arrows go from a control in one row to the first in the next.
 * @template Item
 * @param {string} label
 * @param {Column<Item>[]} columns
 * @param {Item[]} items
 */
export function table(label, columns, items) {
  const titles = columns.map(([title, , kind]) =>
    h(
      "th",
      { scope: "col", class: kind === "number" && kind },
      kind === "actions" ? h("span", { class: "unseen" }, title) : title,
    ),
  );
  /** @type {HTMLElement[]} */
  const rows = items.map((item, index) => {
    const onkeydown = (/** @type {KeyboardEvent} */ event) => {
      const next = rows[step(event, "vertical", index, items.length) ?? -1];
      /** @type {HTMLElement | null | undefined} */ (next?.querySelector("a, button"))?.focus();
    };
    return h(
      "tr",
      { onkeydown },
      columns.map(([, cell, kind]) => h("td", { class: kind }, cell(item))),
    );
  });
  const grid = h(
    "table",
    { "aria-label": label },
    h("thead", {}, h("tr", {}, titles)),
    h("tbody", {}, rows),
  );
  // A table that is wider than the window is scrolled from the keyboard too.
  return h(
    "div",
    { class: "scroller", tabindex: 0, role: "group", "aria-label": `${label} table` },
    grid,
  );
}

/**
 * @template Item
 * @param {object} list
 * @param {string} list.label
 * @param {Column<Item>[]} list.columns
 * @param {(paging: { limit: number, cursor?: string }) => Promise<List<Item>>} list.load
 * @param {() => Child} list.empty
 * @param {{ until: AbortSignal, wanted?: () => boolean }} [list.live] Keeps it up to date.
 */
export function pagedTable({ label, columns, load, empty, live }) {
  /** @type {string[]} The cursors that led to the page being shown. */
  let path = [];
  /** @param {string[]} to */
  const turn = (to) => {
    path = to;
    return view.reload();
  };
  const view = loaded(async () => {
    const here = path;
    const { items, next_cursor: next } = await load({ limit: PAGE_ROWS, cursor: here.at(-1) });
    if (items.length === 0 && here.length === 0) return empty();
    const back = button("Previous", () => turn(here.slice(0, -1)));
    const on = button("Next", () => next && turn([...here, next]));
    back.disabled = here.length === 0;
    on.disabled = !next;
    const pager = h("div", { class: "row pager" }, muted(`Page ${here.length + 1}`), back, on);
    return [table(label, columns, items), !(back.disabled && on.disabled) && pager];
  });
  // Rows must not move under the keyboard, or take away what a dialog gives the focus back to.
  const inUse = () =>
    view.node.querySelector(".scroller:focus-visible, td :focus-visible") ||
    document.querySelector("dialog");
  if (live)
    repeat(
      live.until,
      LIVE_EVERY_MS,
      () => (live.wanted?.() ?? true) && !inUse() && view.refresh(),
    );
  return { ...view, restart: () => turn([]) };
}

/**
 * Pages through a list that is already here.
 * @template Item
 * @param {Item[]} items
 * @param {{ limit: number, cursor?: string }} paging
 * @returns {Promise<List<Item>>}
 */
export async function slice(items, { limit, cursor }) {
  const end = Number(cursor ?? 0) + limit;
  return {
    items: items.slice(end - limit, end),
    next_cursor: end < items.length ? `${end}` : null,
  };
}
