import assert from "node:assert/strict";

import { api, call, scenario, tenant } from "./browser.mjs";

const EDITOR_TABS = ["Capabilities", "Prices", "Limits", "Policy", "Sandbox", "Access"];

for (const [colorScheme, width] of [
  ["light", 1280],
  ["dark", 360],
]) {
  scenario(
    `every page passes axe and fits ${width} pixels, in ${colorScheme}`,
    async ({ page, signIn, visit, barriers }) => {
      const autonomy = { rules: [{ tool: "view", effect: "deny" }] };
      const account = await tenant(`${colorScheme}-${"long".repeat(14)}`, { autonomy });
      const gateway = `${account}/gateways/main`;
      const { key } = await api("POST", `${gateway}/keys`, { subject: "w".repeat(256) });
      await call(key, "bash_tool", { command: "true" });
      await call(key, "view", { path: "/home/assistant" });
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 800 });
      await signIn();

      const inMenu = () =>
        page
          .locator("nav[aria-label=Pages] a")
          .evaluateAll((links) => links.map((link) => link.hash.slice(1)));
      await visit(gateway);
      for (const path of [
        gateway,
        ...(await inMenu()),
        ...EDITOR_TABS.map((tab) => `${gateway}/edit?tab=${tab}`),
      ]) {
        await visit(path);
        assert.equal(await page.getByRole("alert").count(), 0, path);
        assert.deepEqual(await barriers(), [], path);
        assert(
          await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth),
          `${path} is too wide`,
        );
      }
    },
  );
}

scenario("a chosen theme outlasts a reload", async ({ page, signIn, button }) => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await signIn();
  const light = await background();
  await button("Switch between light and dark").click();
  const dark = await background();
  await page.reload();
  await button("Sign out").waitFor();
  assert.notEqual(dark, light);
  assert.equal(await background(), dark);
});

scenario("the browser refuses to turn a string into markup", async ({ page, signIn }) => {
  await signIn();
  const other = await page.context().newPage();
  await other.goto(page.url());
  await assert.rejects(
    other.evaluate(() => (document.body.innerHTML = "<b>")),
    /TrustedHTML/,
  );
});
