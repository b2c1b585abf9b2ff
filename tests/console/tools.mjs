import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";

import { api, MARKUP, scenario, tenant } from "./browser.mjs";

for (const presentation of ["direct", "discovery", "unified"]) {
  scenario(
    `the playground runs a charged call on a ${presentation} gateway, and leaves no key`,
    async ({ page, signIn, field, sees }) => {
      const path = await tenant(presentation, { presentation, prices: { "*": { per_call: 600 } } });
      await signIn(`${path}/playground?tool=bash_tool`);
      await field("command").fill("echo '<b>'$((6 * 7))");
      await page.keyboard.press("Control+Enter");
      assert.equal((await field("Output").innerText()).trim(), "<b>42");
      await sees("600 credits");
      await page.keyboard.press("Control+Enter");
      await sees("insufficient credits");
      assert.equal((await api("GET", path)).spent, 600);
      assert.deepEqual((await api("GET", `${path}/gateways/main/keys`)).items, []);
    },
  );
}

scenario(
  "a connector is added and edited without losing its secret, and its text stays text",
  async ({ page, signIn, visit, button, field, sees }) => {
    const upstream = createServer((request, reply) => {
      reply.end(`${request.url} ${request.headers["x-key"] === "hush-hush" ? "known" : "unknown"}`);
    });
    await once(upstream.listen(0, "127.0.0.1").unref(), "listening");
    const base = `http://127.0.0.1:${upstream.address().port}`;
    const parameters = [
      { name: "n", in: "query", description: MARKUP, schema: { type: "integer" } },
    ];
    const paths = {
      "/echo": { get: { operationId: "echo", summary: MARKUP, parameters, responses: {} } },
    };
    const spec = `\ufeff${JSON.stringify({ openapi: "3.0.0", info: { title: "t", version: "1" }, paths })}`;

    const path = await tenant("connected", { capabilities: ["shop"] });
    await signIn(`${path}/connectors`);
    await button("New connector").click();
    await field("Name").fill("shop");
    await field("Kind").selectOption("OpenAPI");
    await field("Description").setInputFiles({
      name: "shop.json",
      mimeType: "application/json",
      buffer: Buffer.from(spec),
    });
    await field("Base URL").fill(`${base}/old`);
    await button("Add header").click();
    await page.keyboard.type("X-Key");
    await field("Value").fill("hush-hush");
    await button("Add connector").click();
    await sees(MARKUP);
    await button("Done").click();

    await button("Edit").click();
    assert.notEqual(await field("Value").inputValue(), "hush-hush");
    await field("Base URL").fill(`${base}/new`);
    await button("Save").click();
    await button("Done").click();

    await visit(`${path}/playground`);
    await field("n (optional)").fill("5");
    await button("Run").click();
    await sees("/new/echo?n=5 known");
    assert.equal(await page.locator("b, img[src=x]").count(), 0);
  },
);

scenario(
  "a plugin is uploaded, replaced and rolled back",
  async ({ signIn, button, field, sees }) => {
    const path = `${await tenant("plugged")}/plugins`;
    await signIn(path);
    await button("Upload plugin").click();
    await field("Name").fill("sums");
    await field("File").setInputFiles(process.env.FIRST_PLUGIN);
    await button("Upload").click();
    await sees("sums_first");
    await button("Done").click();
    await button("New version").click();
    await field("File").setInputFiles(process.env.SECOND_PLUGIN);
    await button("Upload").click();
    await sees("sums_second");
    await button("Done").click();

    await button("Roll back").click();
    await field("Version").selectOption("1");
    await button("Use this version").click();
    await sees(/^v1$/);
    assert.equal((await api("GET", `${path}/sums`)).tools[0].name, "sums_first");
  },
);
