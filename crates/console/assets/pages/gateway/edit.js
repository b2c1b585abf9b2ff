// The editor for a gateway, and the plan that it follows.

import { get, patch, put } from "../../api/client.js";
import { button, iconButton } from "../../ui/button.js";
import { ask } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { badge, page, row } from "../../ui/panels.js";
import { deleteButton, editor } from "../editor/editor.js";
import { planChoice } from "../plans.js";
import { trail } from "../wording.js";

/** @import { Gateway } from "../../api/records.js" */
/** @import { Visit } from "../../shell/router.js" */

/**
 * @param {Visit} visit
 * @param {Gateway} gateway
 */
async function changePlan({ path, reload }, gateway) {
  const plan = await planChoice(gateway.plan);
  ask(
    {
      title: "Change plan",
      about:
        "A plan replaces all of this gateway's own settings. With no plan, it keeps those now in force.",
      action: "Change plan",
      async submit() {
        /** @type {Gateway} */
        const { effective, plan: followed } = await get(path);
        if (plan.read() !== followed)
          await put(path, plan.read() ? { plan: plan.read() } : effective);
      },
      after: reload,
    },
    plan.node,
  );
}

/**
 * @param {Visit} visit
 * @param {Gateway} gateway
 */
function overrides({ path, reload }, gateway) {
  const own = Object.keys(gateway.effective ?? {}).filter((field) => field in gateway);
  const reset = (/** @type {string} */ field) =>
    ask({
      title: `Use the plan's ${field}?`,
      about: "This gateway's own value is lost, and so is any change here that is not saved.",
      action: "Use the plan's",
      submit: () => patch(path, { [field]: null }),
      after: reload,
    });
  const chips = own.map((field) =>
    row(
      badge(field),
      iconButton("close", `Use the plan's ${field}`, () => reset(field)),
    ),
  );
  const plan = h("a", { href: `#/plans/${gateway.plan}` }, `the ${gateway.plan} plan`);
  const words = h(
    "p",
    { class: "muted" },
    "It follows ",
    plan,
    own.length ? ", except for" : ". A setting that you change here overrides the plan's.",
  );
  return row(words, chips);
}

/** @param {Visit} visit */
export async function gatewayEditorPage(visit) {
  const { account, name } = visit;
  const path = `/accounts/${account}/gateways/${name}`;
  const at = { ...visit, path };
  /** @type {Gateway} */
  const gateway = await get(path);
  const actions = [
    button("Change plan", () => changePlan(at, gateway)),
    deleteButton(at, "gateway", "Its keys stop working, and cannot be brought back."),
  ];
  return page(
    {
      title: "Edit gateway",
      trail: trail(account, ["Gateways", "/gateways"], [name, `/gateways/${name}`]),
      actions,
    },
    gateway.plan && overrides(at, gateway),
    await editor(at, gateway.effective ?? gateway),
  );
}
