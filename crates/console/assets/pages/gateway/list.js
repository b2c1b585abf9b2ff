// An account's gateways.

import { create, get } from "../../api/client.js";
import { go } from "../../shell/router.js";
import { addButton } from "../../ui/button.js";
import { ask } from "../../ui/dialog.js";
import { NAME, text } from "../../ui/fields.js";
import { whole } from "../../ui/format.js";
import { badge, empty, muted, page, sheet } from "../../ui/panels.js";
import { pagedTable } from "../../ui/table.js";
import { planChoice } from "../plans.js";
import { capabilityBadges, link, trail } from "../wording.js";

/** @import { Gateway } from "../../api/records.js" */
/** @import { Visit } from "../../shell/router.js" */
/** @import { Column } from "../../ui/table.js" */

/** @param {string} path */
async function addGateway(path) {
  const name = text("Name", "", NAME);
  const plan = await planChoice(null);
  ask(
    {
      title: "New gateway",
      action: "Create gateway",
      submit: () => create(`${path}/${name.read()}`, { plan: plan.read() }),
      after: (gateway) => go(`${path}/${gateway.name}`),
    },
    name.node,
    plan.node,
  );
}

/** @param {Visit} visit */
export function gatewaysPage({ path, account, operator }) {
  const settings = (/** @type {Gateway} */ gateway) => gateway.effective ?? gateway;
  /** @type {Column<Gateway>[]} */
  const columns = [
    ["Gateway", ({ name }) => link(`${path}/${name}`, name)],
    ["Plan", ({ plan }) => plan ?? muted("None")],
    ["Capabilities", (gateway) => capabilityBadges(settings(gateway).capabilities)],
    [
      "Access",
      (gateway) =>
        settings(gateway).anonymous
          ? badge("Anyone", "warn")
          : settings(gateway).oauth
            ? "Keys and OAuth"
            : "Keys",
    ],
    ["Calls a minute", (gateway) => whole(settings(gateway).rate_limit.per_minute), "number"],
  ];
  const list = pagedTable({
    label: "Gateways",
    columns,
    load: (paging) => get(path, paging),
    empty: () =>
      empty(
        "gateway",
        "No gateways yet",
        operator ? "Create one, then make a key for it." : "Ask the operator to create one.",
      ),
  });
  return page(
    {
      title: "Gateways",
      about: "Each is an MCP endpoint, with its own tools, keys, prices and policy.",
      trail: trail(account),
      actions: operator && addButton("New gateway", () => addGateway(path)),
    },
    sheet(list.node),
  );
}
