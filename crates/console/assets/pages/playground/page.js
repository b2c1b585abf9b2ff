// Runs a gateway's tool by hand. The call is a real one: checked, billed and recorded.

import { choices, post } from "../../api/client.js";
import { fill, h } from "../../ui/dom.js";
import { group, select, text } from "../../ui/fields.js";
import { form } from "../../ui/form.js";
import { skeleton } from "../../ui/loading.js";
import { card, columns, empty, muted, page, row, sheet } from "../../ui/panels.js";
import { priceText, trail } from "../wording.js";
import { argumentFields } from "./arguments.js";
import { presentReply } from "./reply.js";

/** @import { Gateway, Tool } from "../../api/records.js" */
/** @import { Visit } from "../../shell/router.js" */

/** @type {(records: { name: string }[]) => [string, string][]} */
const byName = (records) => records.map(({ name }) => [name, name]);

/**
 * @param {Visit} visit
 * @param {Gateway[]} gateways
 */
async function bench({ account, query, remember, reload }, gateways) {
  function switchGateway() {
    remember({ gateway: gateway.read() });
    reload();
  }
  const gateway = select("Gateway", byName(gateways), query.get("gateway"), {
    onchange: switchGateway,
  });
  const path = `/accounts/${account}/gateways/${gateway.read()}`;
  /** @type {Tool[]} */
  const tools = await choices(`${path}/tools`);
  const tool = select("Tool", byName(tools), query.get("tool"), {
    required: true,
    onchange: switchTool,
  });
  const subject = text("Call as", "playground", {
    required: true,
    hint: "The subject whose workspace, limits and policy apply.",
  });

  const inputs = h("div", { class: "stack" });
  const price = muted("");
  let given = argumentFields({});
  function switchTool() {
    const chosen = tools.find(({ name }) => name === tool.read());
    if (!chosen) return fill(inputs, muted("This gateway has no tools."));
    remember({ gateway: gateway.read(), tool: chosen.name });
    given = argumentFields(chosen.input_schema);
    price.textContent = `Credits: ${priceText(chosen.price)}`;
    fill(
      inputs,
      chosen.description &&
        h(
          "details",
          {},
          h("summary", {}, "What it does"),
          h("p", { class: "description" }, chosen.description),
        ),
      given.node,
    );
  }
  switchTool();

  const idle = empty(
    "play",
    "Nothing has run yet",
    "Fill in the arguments, then press Run or Ctrl+Enter.",
  );
  const output = h("div", { class: "stack", "aria-live": "polite" }, idle);
  async function submit() {
    const started = performance.now();
    fill(output, skeleton());
    try {
      const reply = await post(`${path}/calls`, {
        tool: tool.read(),
        arguments: given.read(),
        subject: subject.read(),
      });
      fill(output, presentReply(reply, performance.now() - started));
    } catch (error) {
      fill(output, idle);
      throw error;
    }
  }
  const request = form({
    action: "Run",
    submit,
    layout: (send, problem) => [
      group({ gateway, tool }).node,
      inputs,
      subject.node,
      problem,
      row(send, price),
    ],
  });
  return columns(card({ title: "Request" }, request), card({ title: "Result" }, output));
}

/** @param {Visit} visit */
export async function playgroundPage(visit) {
  const gateways = await choices(`/accounts/${visit.account}/gateways`);
  const about = "A call from here is a real one: it is checked, charged and logged.";
  const start = h(
    "a",
    { class: "button", href: `#/accounts/${visit.account}/gateways` },
    "Go to gateways",
  );
  return page(
    { title: "Playground", about, trail: trail(visit.account) },
    gateways.length
      ? await bench(visit, gateways)
      : sheet(empty("gateway", "No gateways yet", "Tools are run through a gateway.", start)),
  );
}
