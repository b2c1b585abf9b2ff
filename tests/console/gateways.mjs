import assert from "node:assert/strict";
import { execSync } from "node:child_process";

import { api, call, scenario, tenant } from "./browser.mjs";

scenario(
  "a new key's curl line works until the key is revoked",
  async ({ signIn, button, field, tab, sees }) => {
    await signIn(`${await tenant("keyed")}/gateways/main`);
    await button("New key").click();
    await field("Subject").fill("alice");
    await button("Create key").click();
    const key = await field("Key").innerText();
    await tab("curl").click();
    const line = await field("curl configuration").innerText();
    assert.match(
      execSync(line, { stdio: "pipe", env: { ...process.env, no_proxy: "*" } }).toString(),
      /bash_tool/,
    );
    await button("Done").click();

    await button(/^Revoke key/).click();
    await button("Revoke").click();
    await sees("No keys yet");
    assert.equal((await call(key, "view", {})).status, 401);
  },
);

scenario(
  "the tester judges rules before they are saved",
  async ({ signIn, button, field, sees }) => {
    const path = `${await tenant("ruled")}/gateways/main`;
    await signIn(`${path}/edit?tab=Policy`);
    await button("Add rule").click();
    await field("When").fill("args.command.contains('rm -rf')");
    await field("Tool").fill("bash_tool");
    await field("Arguments").fill('{"command": "rm -rf x"}');
    await sees("Denied by rule 1.");
    await field("Arguments").fill('{"command": "ls"}');
    await sees("Allowed, since no rule matches.");
    await button("Add rule").click();
    await sees("Denied by rule 2.");
    await button("Move rule up").last().click();
    await sees("Denied by rule 1.");
    await button("Remove rule").first().click();
    await field("Arguments").fill("{");
    await sees("This is not JSON");
    assert.equal((await api("GET", path)).autonomy, null);

    await button("Save changes").click();
    await sees("The changes are saved.");
    const rules = [{ tool: "*", when: "args.command.contains('rm -rf')", effect: "deny" }];
    assert.deepEqual((await api("GET", path)).autonomy, { default: "allow", rules });
  },
);

scenario(
  "saving changes only what was edited, and a refusal loses nothing",
  async ({ page, signIn, button, field, link, tab, sees }) => {
    const sandbox = { credentials: { "api.example.com": { Authorization: "hush" } } };
    const path = `${await tenant("edited", { sandbox })}/gateways/main`;
    await signIn(`${path}/edit`);
    const before = await api("PATCH", path, { anonymous: true });
    await field("file").check();
    await tab("Limits").click();
    await field("Calls a minute").fill("0");
    await button("Save changes").click();
    await page.getByRole("alert").getByText("per_minute").waitFor();

    const asked = page.waitForEvent("dialog").then((question) => question.dismiss());
    await link("Nodes").click();
    await asked;
    await field("Calls a minute").fill("90");
    await button("Save changes").click();
    await sees("The changes are saved.");
    const rate_limit = { ...before.rate_limit, per_minute: 90 };
    assert.deepEqual(await api("GET", path), {
      ...before,
      capabilities: ["computer", "file"],
      rate_limit,
    });
  },
);

scenario(
  "a gateway on a plan overrides only what is edited, and can go back",
  async ({ signIn, visit, button, field, tab, sees }) => {
    await api("PUT", "/plans/pro", {});
    const path = `${await tenant("planned", { plan: "pro" })}/gateways/main`;
    await signIn(`${path}/edit?tab=Limits`);
    await field("Each caller").fill("50");
    await button("Save changes").click();
    await button("Use the plan's caller_cap").waitFor();

    await visit("/plans/pro");
    await tab("Prices").click();
    await field("Per call").fill("9");
    await button("Save changes").click();
    await button("Save changes").waitFor({ state: "hidden" });
    const { effective } = await api("GET", path);
    assert.deepEqual(
      [effective.prices["*"].per_call, effective.caller_cap],
      [9, { credits: 50, per: "month" }],
    );

    await visit(`${path}/edit`);
    await button("Use the plan's caller_cap").click();
    await button("Use the plan's").click();
    await sees("A setting that you change here overrides the plan's.");
  },
);
