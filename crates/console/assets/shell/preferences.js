// What the browser remembers between visits.

const THEME = "tollgate.theme";
const ACCOUNT = "tollgate.account";

/** The system's theme applies until one is chosen. */
export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
}

/** Going back to what the system has also goes back to following the system. */
export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.getItem(THEME) ?? system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, next);
  applyTheme();
}

/** The account that the menu leads into, for each tab. Empty when there is none. */
export const recentAccount = {
  get: () => sessionStorage.getItem(ACCOUNT) ?? "",
  /** @param {string} name */
  set: (name) => sessionStorage.setItem(ACCOUNT, name),
};
