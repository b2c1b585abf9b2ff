// One Chromium for all of the console's tests, and the ways that they drive it and the node.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";

export const { ADMIN_URL, ADMIN_TOKEN, MCP_URL } = process.env;
const require = createRequire(join(process.env.NODE_PACKAGES, "/"));

/** Text that would show as markup, or run, wherever it was not kept as text. */
export const MARKUP = `<img src=x onerror="document.title='ran'"><b>bold</b>`;

const executablePath = process.env.PATH.split(delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => join(folder, name)))
  .find(existsSync);
assert(executablePath, "chromium is not on PATH: install it");
const browser = await require("playwright-core").chromium.launch({
  executablePath,
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
  ],
});
after(() => browser.close());

// Opening a window takes longer than most scenarios do, so they are tabs of one that stays open.
const context = await browser.newContext({ locale: "en-US", reducedMotion: "reduce" });
context.setDefaultTimeout(60_000);
const devtools = await context.newCDPSession(await context.newPage());

export async function api(method, path, body, token = ADMIN_TOKEN) {
  const headers = { authorization: `Bearer ${token}` };
  const reply = await fetch(`${ADMIN_URL}/v1${path}`, {
    method,
    headers,
    body: JSON.stringify(body),
  });
  const text = await reply.text();
  assert(reply.ok, `${method} ${path}: ${text}`);
  return text && JSON.parse(text);
}

/** Makes an account with 1,000 credits and the gateway `main`, and gives the account's path. */
export async function tenant(name, gateway = {}) {
  const path = `/accounts/${name}`;
  await api("PUT", path, {});
  await api("POST", `${path}/credits`, { amount: 1000 });
  await api("PUT", `${path}/gateways/main`, gateway);
  return path;
}

/** Calls a tool over MCP, as a client would. */
export async function call(key, name, args, headers) {
  const reply = await fetch(MCP_URL, {
    method: "POST",
    headers: {
      authorization: `Bearer ${key}`,
      "content-type": "application/json",
      accept: "application/json",
      ...headers,
    },
    body: JSON.stringify({
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { name, arguments: args },
    }),
  });
  return { status: reply.status, ...(await reply.json()) };
}

/** A test with a page of its own, which fails on any script error or breach of the page's policy. */
export function scenario(name, steps) {
  test(name, async () => {
    const page = await context.newPage();
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on(
      "console",
      (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()),
    );
    try {
      await steps(helpers(page));
      assert.deepEqual(faults, []);
    } catch (error) {
      console.error(faults, await page.locator("body").ariaSnapshot());
      throw error;
    } finally {
      for (const tab of context.pages().slice(1)) await tab.close();
      await devtools.send("Storage.clearDataForOrigin", { origin: ADMIN_URL, storageTypes: "all" });
    }
  });
}

function helpers(page) {
  const named = (role) => (name) => page.getByRole(role, { name, exact: typeof name === "string" });
  const settled = () =>
    page.waitForFunction(
      () => document.querySelector("h1") && !document.querySelector(".skeleton"),
    );
  async function visit(path) {
    await page.evaluate(
      (hash) =>
        new Promise((done) => {
          if (location.hash === hash) done();
          addEventListener("hashchange", () => done());
          location.hash = hash;
        }),
      `#${path}`,
    );
    await settled();
  }
  return {
    page,
    visit,
    button: named("button"),
    link: named("link"),
    tab: named("tab"),
    field: (label) => page.getByLabel(label, { exact: true }).filter({ visible: true }),
    sees: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    rows: (table) => named("table")(table).locator("tbody tr"),
    async signIn(path, token) {
      await page.goto(ADMIN_URL + (await api("POST", "/logins", {}, token)).path);
      await settled();
      if (path) await visit(path);
    },
    /** What axe finds wrong with the page as it is now, by WCAG 2.1 AA. */
    async barriers() {
      await page.evaluate(`window.axe ?? (() => { ${require("axe-core").source} })(); 0`);
      const { violations } = await page.evaluate(() =>
        window.axe.run({ runOnly: ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"] }),
      );
      return violations.flatMap(({ id, nodes }) =>
        nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`),
      );
    },
  };
}
