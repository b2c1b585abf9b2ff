// One gateway, as its callers meet it: its address, its keys and its tools.

import { get } from "../../api/client.js";
import { h } from "../../ui/dom.js";
import { badge, card, clipped, code, empty, notice, page, stack } from "../../ui/panels.js";
import { pagedTable } from "../../ui/table.js";
import { gist, link, priceText, trail } from "../wording.js";
import { keysCard } from "./keys.js";

/** @import { Gateway, Tool } from "../../api/records.js" */
/** @import { Visit } from "../../shell/router.js" */
/** @import { Column } from "../../ui/table.js" */

/** @param {Visit} visit */
export async function gatewayPage(visit) {
  const { path, account, name, operator } = visit;
  /** @type {Gateway} */
  const gateway = await get(path);
  /** @type {Column<Tool>[]} */
  const columns = [
    [
      "Tool",
      (tool) =>
        link(`/accounts/${account}/playground?gateway=${name}&tool=${tool.name}`, tool.name),
      "mono",
    ],
    ["Capability", (tool) => clipped(tool.capability)],
    ["Description", gist, "prose"],
    ["Credits", (tool) => priceText(tool.price), "number"],
  ];
  const tools = pagedTable({
    label: "Tools",
    columns,
    load: (paging) => get(`${path}/tools`, paging),
    empty: () =>
      empty(
        "plugin",
        "No tools",
        "None of this gateway's capabilities has a tool that can run here.",
      ),
  });
  return page(
    {
      title: name,
      status: gateway.plan && badge(`${gateway.plan} plan`, "info"),
      trail: trail(account, ["Gateways", "/gateways"]),
      actions: operator && h("a", { class: "button", href: `#${path}/edit` }, "Edit gateway"),
    },
    gateway.warnings.map((warning) => notice("warn", warning)),
    card(
      { title: "Endpoint", about: "MCP over Streamable HTTP." },
      stack(code("Endpoint", gateway.url)),
    ),
    keysCard(visit, gateway),
    card({ title: "Tools", about: "Pick one to try it in the playground." }, tools.node),
  );
}
