import assert from "node:assert/strict";

import { ADMIN_TOKEN, ADMIN_URL, api, scenario, tenant } from "./browser.mjs";

scenario(
  "a link signs in once, and signing out ends the session",
  async ({ page, button, sees }) => {
    const link = ADMIN_URL + (await api("POST", "/logins")).path;
    await page.goto(link);
    await sees("No calls yet");
    assert.doesNotMatch(page.url(), /login/);
    const token = await page.evaluate(() => localStorage["tollgate.session"]);

    await button("Sign out").click();
    await button("Sign in").waitFor();
    await assert.rejects(api("GET", "/me", undefined, token), /401/);
    await page.goto(link);
    await sees("This link has expired or has been used.");
  },
);

scenario(
  "a token signs in to the page that was asked for, and is not stored",
  async ({ page, field, sees }) => {
    await page.goto(`${ADMIN_URL}/#/nodes`);
    await field("Admin token").fill("wrong");
    await page.keyboard.press("Enter");
    await sees("That token is not valid here.");
    await field("Admin token").fill(ADMIN_TOKEN);
    await page.keyboard.press("Enter");
    await sees("executor");
    const stored = await page.evaluate(() =>
      JSON.stringify([localStorage, sessionStorage, document.cookie]),
    );
    assert(!stored.includes(ADMIN_TOKEN));
  },
);

scenario(
  "a tenant sees its own account only, until its token is revoked",
  async ({ page, signIn, visit, button, link, sees }) => {
    const path = await tenant("tenant");
    const { id, token } = await api("POST", `${path}/tokens`, {});
    await signIn(undefined, token);
    const menu = await page
      .getByRole("navigation", { name: "Pages" })
      .getByRole("link")
      .allInnerTexts();
    assert.deepEqual(menu, ["Usage", "Gateways", "Connectors", "Plugins", "Calls", "Playground"]);
    assert.equal(await button("Top up").count(), 0);
    await visit("/accounts/default");
    await sees("this token is for another account");

    await api("DELETE", `${path}/tokens/${id}`);
    await link("Gateways").click();
    await sees("Your session has ended.");
  },
);
