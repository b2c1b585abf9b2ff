import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

import { api, call, MARKUP, scenario, tenant } from "./browser.mjs";

scenario(
  "an account is made, topped up and deleted from the keyboard alone",
  async ({ page, signIn, button, field, sees }) => {
    const { keyboard } = page;
    const reach = async (target) => {
      await target.waitFor();
      for (
        let presses = 0;
        !(await target.evaluate((it) => it === document.activeElement));
        presses++
      ) {
        assert(presses < 20, `Tab does not reach ${target}`);
        await keyboard.press("Tab");
      }
    };
    const jump = async (words, title) => {
      await keyboard.press("Control+k");
      await keyboard.type(`${words}\n`);
      await page.locator("h1:focus", { hasText: title }).waitFor();
    };
    await signIn();
    await jump("accounts", "Accounts");
    await reach(button("New account"));
    await keyboard.type("\ntyped\n");
    await sees("Out of credits");
    await reach(button("Top up"));
    await keyboard.type("\n2500\n");
    await sees("Active");
    assert.equal((await api("GET", "/accounts/typed")).balance, 2500);

    await jump("nodes", "Nodes");
    await jump("YPE", "typed");
    await jump("settings", "Settings");
    await reach(button("Delete account"));
    await keyboard.press("Enter");
    await reach(field("Type typed to confirm"));
    await keyboard.type("typed\n");
    await sees("typed is deleted.");
    await assert.rejects(api("GET", "/accounts/typed"), /404/);
  },
);

scenario(
  "a new account never replaces one of the same name",
  async ({ signIn, button, field, sees }) => {
    await api("PUT", "/accounts/taken", { credit_limit: 7 });
    await signIn("/accounts");
    await button("New account").click();
    await field("Name").fill("taken");
    await button("Create account").click();
    await sees("That name is taken.");
    assert.equal((await api("GET", "/accounts/taken")).credit_limit, 7);
  },
);

scenario(
  "a top-up keeps every digit, and counts once when its reply is lost",
  async ({ page, signIn, button, field, sees }) => {
    await api("PUT", "/accounts/rich", {});
    await signIn("/accounts/rich");
    await page.route("**/credits?*", (route) => route.fetch().then(() => route.abort()), {
      times: 1,
    });
    await button("Top up").click();
    await field("Credits to add").fill("9007199254740993");
    await button("Add credits").click();
    await sees("Tollgate did not answer.");
    await button("Add credits").click();
    await sees("rich now has 9,007,199,254,740,993 credits.");
  },
);

scenario(
  "many accounts are paged and searched by the API",
  async ({ page, signIn, button, field, link, rows, sees }) => {
    await Promise.all(
      Array.from({ length: 60 }, (_, n) => api("PUT", `/accounts/many-${100 + n}`, {})),
    );
    await signIn("/accounts?search=many");
    assert.equal(await rows("Accounts").count(), 50);
    await button("Next").click();
    await sees("Page 2");
    assert.equal(await rows("Accounts").count(), 10);
    await link("many-150").focus();
    await page.keyboard.press("ArrowDown");
    assert.equal(await page.locator(":focus").innerText(), "many-151");
    await field("Search accounts").fill("NY-107");
    await link("many-107").waitFor();
    await field("Search accounts").fill("nobody");
    await sees("No account matches");
  },
);

scenario(
  "a page that cannot load says so, and recovers",
  async ({ page, signIn, visit, button, link, sees }) => {
    await signIn();
    await page.route("**/v1/accounts?*", (route) => route.abort(), { times: 1 });
    await visit("/accounts");
    await sees("Tollgate did not answer.");
    await button("Try again").click();
    await link("default").waitFor();
  },
);

scenario(
  "calls reach the live log, the charts and the export, with callers' text as text",
  async ({ page, signIn, visit, button, rows, sees }) => {
    const path = await tenant("busy", { prices: { "*": { per_call: 40 } } });
    const { key } = await api("POST", `${path}/gateways/main/keys`, { subject: MARKUP });
    await signIn(`${path}/calls`);
    await sees("No calls yet");
    await call(key, "bash_tool", { command: "true" });
    await call(key, "bash_tool", { command: "false" });
    await sees("tool error");
    assert.equal(await rows("Calls").getByText(MARKUP).count(), 2);

    await button("bash_tool").first().click();
    await button("Refund…").click();
    await button("Refund").click();
    await sees("40 refunded of");
    assert.equal((await api("GET", path)).balance, 960);

    await visit(path);
    await sees(MARKUP);
    await sees("1 error, 50.0% of calls");
    const spend = page.getByRole("slider", { name: "Spend by day" });
    assert.match(await spend.getAttribute("aria-valuetext"), /40 credits for 2 calls/);
    await spend.press("Home");
    assert.match(await spend.getAttribute("aria-valuetext"), / 0 credits for 0 calls/);
    const [download] = await Promise.all([
      page.waitForEvent("download"),
      button("Export CSV").click(),
    ]);
    assert.match(await readFile(await download.path(), "utf8"), /bash_tool,2,1,40,40/);

    await visit("/sessions");
    await rows("Sessions")
      .filter({ hasText: MARKUP })
      .getByRole("button", { name: "Stop" })
      .click();
    await button("Stop session").click();
    await rows("Sessions").filter({ hasText: MARKUP }).waitFor({ state: "detached" });
    await visit("/audit?account=busy");
    await button(/\/keys$/).click();
    await sees("<b>bold</b>");
    assert.equal(await page.locator("b, img[src=x]").count(), 0);
  },
);

scenario("a call's trace links to Jaeger", async ({ signIn, link }) => {
  const path = await tenant("traced");
  const { key } = await api("POST", `${path}/gateways/main/keys`, {});
  const trace = "4bf92f3577b34da6a3ce929d0e0e4736";
  await call(
    key,
    "view",
    { path: "/home/assistant" },
    { traceparent: `00-${trace}-00f067aa0ba902b7-01` },
  );
  await signIn(`${path}/calls`);
  assert.equal(await link("4bf92f35").getAttribute("href"), `http://jaeger.test/ui/trace/${trace}`);
});
