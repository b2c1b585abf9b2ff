// What is around every page once someone has signed in: the menu, the theme and the way out.

import { button, iconButton } from "../ui/button.js";
import { fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { toasts } from "../ui/toast.js";
import { openPalette } from "./palette.js";
import { recentAccount, switchTheme } from "./preferences.js";
import { startRouter } from "./router.js";
import { ROUTES, menu } from "./routes.js";
import { brand, signOut } from "./sign-in.js";

/** @import { Viewer, Visit } from "./router.js" */

/** @param {Viewer} viewer */
export function showFrame(viewer) {
  const operator = !viewer.account;
  const sections = () => menu(operator, viewer.account ?? recentAccount.get());
  const main = h("main");
  const nav = h("nav", { "aria-label": "Pages" });

  /** @type {HTMLElement} */
  const unfold = iconButton(
    "menu",
    "Menu",
    () => (unfold.ariaExpanded = `${unfold.ariaExpanded !== "true"}`),
  );
  const jump = button("Jump to…", () => openPalette(sections(), operator), { icon: "search" });
  jump.classList.add("jump");
  jump.append(h("kbd", {}, navigator.platform.startsWith("Mac") ? "⌘ K" : "Ctrl K"));
  addEventListener("keydown", (event) => {
    if (event.key !== "k" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (!document.querySelector("dialog")) jump.click();
  });

  /** @param {Visit} visit */
  function onvisit({ account, path }) {
    if (account) recentAccount.set(account);
    unfold.ariaExpanded = "false";
    const current = sections()
      .flatMap((section) => section.entries)
      .findLast((entry) => `${path}/`.startsWith(`${entry.path}/`));
    const links = sections().flatMap(({ title, entries }) => [
      h("p", {}, title),
      ...entries.map((entry) =>
        h(
          "a",
          { href: `#${entry.path}`, "aria-current": entry.path === current?.path && "page" },
          icon(entry.icon),
          entry.title,
        ),
      ),
    ]);
    fill(nav, links);
  }

  const footer = h(
    "footer",
    {},
    h("span", { class: "hint" }, `${operator ? "Operator" : "Tenant"} · v${viewer.version}`),
    iconButton("theme", "Switch between light and dark", switchTheme),
    iconButton("leave", "Sign out", signOut),
  );
  const skip = button("Skip to the page", () => main.querySelector("h1")?.focus());
  skip.classList.add("skip");
  const sidebar = h(
    "aside",
    { class: "sidebar" },
    h("div", {}, skip, brand(unfold), jump, nav, footer),
  );
  fill(document.body, h("div", { class: "frame" }, sidebar, main), toasts);
  startRouter({ main, routes: ROUTES, viewer, onvisit });
}
