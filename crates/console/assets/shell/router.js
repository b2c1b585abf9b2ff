// Shows the page that the address's fragment names. A page's address is its path in the API.

import { fill } from "../ui/dom.js";
import { failure, skeleton } from "../ui/loading.js";
import { empty, page, sheet } from "../ui/panels.js";

/** @import { Identity } from "../api/records.js" */
/** @typedef {Identity & { jaeger_url: string | null }} Viewer */
/**
 * @typedef {object} Visit
 * @property {string} path
 * @property {string} account Empty outside an account.
 * @property {string} name Of the gateway or plan in the path.
 * @property {URLSearchParams} query
 * @property {Viewer} viewer
 * @property {boolean} operator
 * @property {AbortSignal} left
 * @property {(unsaved: () => boolean) => void} guard Has leaving ask first while `unsaved` holds.
 * @property {(query: Record<string, string>) => void} remember Puts the page's state in its address.
 * @property {() => void} reload
 */
/** @typedef {(visit: Visit) => HTMLElement | Promise<HTMLElement>} Page */

/** @param {string} path */
export function go(path) {
  location.hash = path;
}

/** @type {Page} */
const missing = () =>
  page(
    { title: "Not found" },
    sheet(
      empty("search", "There is no such page", "Check the address, or pick a page from the menu."),
    ),
  );

/**
 * @param {object} router
 * @param {HTMLElement} router.main
 * @param {Record<string, Page>} router.routes By pattern, with `:account` and `:name`.
 * @param {Viewer} router.viewer
 * @param {(visit: Visit) => void} router.onvisit
 */
export function startRouter({ main, routes, viewer, onvisit }) {
  const patterns = Object.entries(routes).map(([pattern, render]) => ({
    pattern: new RegExp(`^${pattern.replaceAll(/:(\w+)/g, "(?<$1>[\\w-]+)")}$`),
    render,
  }));
  let leaving = new AbortController();
  let unsaved = () => false;
  let shown = "";

  async function show() {
    leaving.abort();
    const { signal: left } = (leaving = new AbortController());
    unsaved = () => false;
    const home = viewer.account ? `#/accounts/${viewer.account}` : "#/";
    if (location.hash.length <= "#/".length) history.replaceState(null, "", home);
    const arrived = shown !== location.hash;
    shown = location.hash;

    const [path = "", search] = shown.slice(1).split("?");
    const route = patterns.find(({ pattern }) => pattern.test(path));
    const { account = "", name = "" } = route?.pattern.exec(path)?.groups ?? {};
    /** @type {Visit} */
    const visit = {
      path,
      account,
      name,
      viewer,
      left,
      query: new URLSearchParams(search),
      operator: !viewer.account,
      guard: (test) => left.aborted || (unsaved = test),
      remember: (query) =>
        left.aborted ||
        history.replaceState(null, "", (shown = `#${path}?${new URLSearchParams(query)}`)),
      reload: () => left.aborted || show(),
    };
    onvisit(visit);

    if (arrived) {
      document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
      fill(main, skeleton());
    }
    const content = await Promise.resolve(visit)
      .then(route?.render ?? missing)
      .catch((error) => page({ title: "Not available" }, sheet(failure(error, show))));
    if (left.aborted) return;
    fill(main, content);
    const title = main.querySelector("h1");
    document.title = [...new Set([title?.textContent, account, "Tollgate"])]
      .filter(Boolean)
      .join(" · ");
    title?.focus({ preventScroll: true });
  }

  addEventListener("hashchange", () => {
    if (unsaved() && !confirm("Leave this page, and lose the changes that are not saved?")) {
      history.pushState(null, "", shown);
    } else {
      show();
    }
  });
  addEventListener("beforeunload", (event) => unsaved() && event.preventDefault());
  show();
}
