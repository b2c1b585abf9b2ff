// Signing in, with a one-time link or a token. Either is traded for a session of the console's own.

import { remove, request, Refusal, session } from "../api/client.js";
import { fill, h } from "../ui/dom.js";
import { text } from "../ui/fields.js";
import { form } from "../ui/form.js";
import { notice, sheet, stack } from "../ui/panels.js";
import { recentAccount } from "./preferences.js";

/** @import { Child } from "../ui/dom.js" */

/** @param {Child} [extra] */
export function brand(extra) {
  return h(
    "div",
    { class: "brand" },
    h("img", { src: "console/icon.svg", alt: "" }),
    "Tollgate",
    extra,
  );
}

/** @param {string} code */
export async function exchange(code) {
  const { token } = await request("POST", "/logins/exchange", { body: { code } });
  session.begin(token);
  recentAccount.set("");
}

export async function signOut() {
  await remove("/logins/current");
  session.forget();
  location.replace(location.pathname);
}

/** @param {string} [why] What went wrong with the last link or session. */
export function showSignIn(why) {
  const token = text("Admin token", "", {
    type: "password",
    required: true,
    pattern: "[ -~]+",
    hint: "The operator's, or an account's own.",
  });
  async function submit() {
    const headers = { authorization: `Bearer ${token.read()}` };
    const { code } = await request("POST", "/logins", { headers }).catch((error) => {
      throw error instanceof Refusal && error.status === 401
        ? new Error("That token is not valid here.")
        : error;
    });
    await exchange(code);
    location.reload();
  }
  const advice = h(
    "p",
    { class: "muted" },
    "Run ",
    h("code", {}, "tollgate console"),
    " for a link that signs you in, or enter a token.",
  );
  const signIn = form({
    action: "Sign in",
    submit,
    layout: (send, problem) => [token.node, problem, send],
  });
  const content = stack(h("h1", {}, "Sign in"), why && notice("warn", why), advice, signIn);
  document.title = "Sign in · Tollgate";
  fill(document.body, h("main", { class: "sign-in" }, brand(), sheet(content)));
  token.control.focus();
}
