// An account's connectors, or the operator's shared ones.

import { get, post } from "../../api/client.js";
import { addButton, button } from "../../ui/button.js";
import { show } from "../../ui/dialog.js";
import { count, whole } from "../../ui/format.js";
import { badge, clipped, empty, notice, page, row, sheet } from "../../ui/panels.js";
import { pagedTable } from "../../ui/table.js";
import { toast } from "../../ui/toast.js";
import { deleteCapability, offeredTools } from "../offered.js";
import { opener, trail } from "../wording.js";
import { editConnector, KINDS } from "./form.js";

/** @import { Connector } from "../../api/records.js" */
/** @import { Visit } from "../../shell/router.js" */
/** @import { Column } from "../../ui/table.js" */

const WARNINGS_SHOWN = 5;

/** @param {Connector} connector */
function showConnector({ name, tools = [], warnings }) {
  const about = `${count(tools.length, "tool")}. Callers get them through a gateway that has this capability.`;
  show(
    { title: name, about, roomy: true },
    warnings.slice(0, WARNINGS_SHOWN).map((warning) => notice("warn", warning)),
    offeredTools(tools),
  );
}

/** @param {Visit} visit */
export function connectorsPage({ path, account }) {
  /** @param {Connector} connector */
  function saved(connector) {
    list.reload();
    showConnector(connector);
  }
  /** @param {string} name */
  async function refresh(name) {
    toast(`${name} has ${count((await post(`${path}/${name}/refresh`)).tool_count, "tool")}.`);
    list.reload();
  }
  /** @type {Column<Connector>[]} */
  const columns = [
    [
      "Connector",
      ({ name }) => opener(name, async () => showConnector(await get(`${path}/${name}`))),
    ],
    [
      "Kind",
      ({ kind, warnings }) =>
        row(
          badge(KINDS[kind]),
          warnings.length > 0 && badge(count(warnings.length, "warning"), "warn"),
        ),
    ],
    [
      "Upstream",
      (each) => clipped([each.url ?? each.base_url ?? each.command ?? []].flat().join(" ")),
      "mono",
    ],
    ["Tools", (connector) => whole(connector.tool_count), "number"],
    [
      "Actions",
      ({ name }) => [
        button("Refresh", () => refresh(name), { kind: "quiet" }),
        button("Edit", async () => editConnector(path, await get(`${path}/${name}`), saved), {
          kind: "quiet",
        }),
        deleteCapability(path, name, list.reload),
      ],
      "actions",
    ],
  ];
  const list = pagedTable({
    label: "Connectors",
    columns,
    load: (paging) => get(path, paging),
    empty: () =>
      empty(
        "connector",
        "No connectors yet",
        "Add an MCP server or an OpenAPI description, and its operations become tools.",
      ),
  });
  return page(
    {
      title: account ? "Connectors" : "Shared connectors",
      about: `MCP servers and REST APIs that ${account ? "this account's" : "any account's"} gateways can offer.`,
      trail: trail(account),
      actions: addButton("New connector", () => editConnector(path, undefined, saved)),
    },
    sheet(list.node),
  );
}
