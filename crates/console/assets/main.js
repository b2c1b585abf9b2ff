// Starts the console: signs in from a link or a stored session, then hands over to the frame.

import { get, Refusal, session } from "./api/client.js";
import { showFrame } from "./shell/frame.js";
import { applyTheme } from "./shell/preferences.js";
import { exchange, showSignIn } from "./shell/sign-in.js";
import { fill, h } from "./ui/dom.js";
import { failure } from "./ui/loading.js";

const LINK = "#login=";

async function start() {
  if (location.hash.startsWith(LINK)) {
    const code = location.hash.slice(LINK.length);
    history.replaceState(null, "", "#/");
    // Whoever is signed in already loses nothing by opening a link twice.
    await exchange(code).catch((error) => {
      if (!session.token()) throw error;
    });
  }
  if (!session.token()) return showSignIn();
  const settings = fetch("console/settings.json").then((reply) => reply.json());
  showFrame({ ...(await get("/me")), ...(await settings) });
  session.events.addEventListener("ended", () => location.reload(), { once: true });
}

/** @param {unknown} error */
function cannotStart(error) {
  if (error instanceof Refusal && error.status === 401) {
    showSignIn(
      session.token() ? "Your session has ended." : "This link has expired or has been used.",
    );
    session.forget();
  } else {
    fill(
      document.body,
      h(
        "main",
        { class: "sign-in" },
        failure(error, () => location.reload()),
      ),
    );
  }
}

// A link that is pasted into an open tab changes only the fragment, which loads nothing.
addEventListener("hashchange", (event) => {
  if (!location.hash.startsWith(LINK)) return;
  event.stopImmediatePropagation();
  location.reload();
});
applyTheme();
start().catch(cannotStart);
