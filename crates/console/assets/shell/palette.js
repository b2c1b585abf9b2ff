// The jump list: any page or account, by typing part of its name.

import { get } from "../api/client.js";
import { present } from "../ui/dialog.js";
import { fill, h, step, uniqueId } from "../ui/dom.js";
import { reason } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { muted } from "../ui/panels.js";
import { go } from "./router.js";

/** @import { Account } from "../api/records.js" */
/** @import { Entry } from "./routes.js" */
/** @typedef {Pick<Entry, "title" | "icon" | "path"> & { section: string }} Place */

const ACCOUNTS_SHOWN = 8;

/**
 * @param {string} search
 * @returns {Promise<Place[]>}
 */
async function findAccounts(search) {
  /** @type {Account[]} */
  const accounts = (await get("/accounts", { search, limit: ACCOUNTS_SHOWN })).items;
  return accounts.map(({ name }) => ({
    title: name,
    icon: "account",
    path: `/accounts/${name}`,
    section: "Account",
  }));
}

/**
 * @param {{ title: string, entries: Entry[] }[]} sections
 * @param {boolean} operator
 */
export function openPalette(sections, operator) {
  const pages = sections.flatMap(({ title, entries }) =>
    entries.map((entry) => ({ ...entry, section: title })),
  );
  const list = h("ul", { id: uniqueId(), role: "listbox", "aria-label": "Places", tabindex: -1 });
  const status = h("p", { class: "muted", role: "status" });
  const input = h("input", {
    role: "combobox",
    "aria-label": "Jump to",
    "aria-expanded": "true",
    "aria-controls": list.id,
    placeholder: operator ? "Find a page or an account" : "Find a page",
    oninput: () => (searching = search()),
    onkeydown,
  });
  const dialog = h(
    "dialog",
    { class: "palette", "aria-label": "Jump to", closedby: "any" },
    input,
    list,
    status,
  );
  /** @type {Place[]} */
  let places = [];
  let chosen = 0;
  let searching = search();

  async function search() {
    const typed = input.value;
    const wanted = typed.trim().toLowerCase();
    const matching = pages.filter((place) => place.title.toLowerCase().includes(wanted));
    offer(matching);
    let verdict = "Nothing has that name.";
    const accounts =
      operator && wanted
        ? await findAccounts(wanted).catch((error) => ((verdict = reason(error)), []))
        : [];
    if (typed !== input.value) return;
    const starts = (/** @type {Place} */ place) =>
      Number(place.title.toLowerCase().startsWith(wanted));
    offer([...matching, ...accounts].sort((one, other) => starts(other) - starts(one)));
    fill(status, places.length === 0 && verdict);
  }

  /** @param {Place[]} found */
  function offer(found) {
    places = found;
    const option = (/** @type {Place} */ place) =>
      h(
        "li",
        { id: uniqueId(), role: "option", onclick: () => leave(place) },
        icon(place.icon),
        place.title,
        muted(place.section),
      );
    fill(list, found.map(option));
    choose(0);
  }

  /** @param {number} index */
  function choose(index) {
    chosen = index;
    [...list.children].forEach((option, each) => (option.ariaSelected = `${each === index}`));
    input.setAttribute("aria-activedescendant", list.children[index]?.id ?? "");
    list.children[index]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Place | undefined} place */
  function leave(place) {
    if (!place) return;
    dialog.close();
    go(place.path);
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key.startsWith("Arrow"))
      choose(step(event, "vertical", chosen, places.length) ?? chosen);
    if (event.key !== "Enter") return;
    event.preventDefault();
    // A quick typist is ahead of the search.
    searching.then(() => leave(places[chosen]));
  }

  present(dialog);
}
