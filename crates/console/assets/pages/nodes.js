// The deployment's nodes.

import { get, post } from "../api/client.js";
import { button } from "../ui/button.js";
import { confirm } from "../ui/dialog.js";
import { whole } from "../ui/format.js";
import { badge, clipped, empty, page, row, sheet } from "../ui/panels.js";
import { pagedTable } from "../ui/table.js";

/** @import { ClusterNode } from "../api/records.js" */
/** @import { Visit } from "../shell/router.js" */
/** @import { Tone } from "../ui/panels.js" */
/** @import { Column } from "../ui/table.js" */

/** @type {Record<string, Tone>} */
const TONES = { ready: "good", active: "good", draining: "warn" };

/** @param {Visit} visit */
export function nodesPage({ left }) {
  /** @param {string} id */
  const drain = (id) =>
    confirm({
      title: `Drain ${id}?`,
      about:
        "It hands its shards and sessions to the other nodes, lets running calls finish and takes no more. With no other node, service stops.",
      action: "Drain node",
      submit: () => post(`/nodes/${encodeURIComponent(id)}/drain`),
      after: list.reload,
    });
  /** @type {Column<ClusterNode>[]} */
  const columns = [
    ["Node", (node) => clipped(node.id), "mono"],
    ["State", (node) => badge(node.state, TONES[node.state])],
    ["Roles", (node) => row(node.roles.map((role) => badge(role)))],
    ["Shards", (node) => whole(node.shards), "number"],
    ["Sessions", (node) => whole(node.sessions), "number"],
    [
      "Actions",
      (node) =>
        TONES[node.state] === "good" && button("Drain", () => drain(node.id), { kind: "quiet" }),
      "actions",
    ],
  ];
  const list = pagedTable({
    label: "Nodes",
    columns,
    load: (paging) => get("/nodes", paging),
    empty: () => empty("node", "No nodes", "None has reported in yet."),
    live: { until: left },
  });
  return page(
    { title: "Nodes", about: "The processes of this deployment, and what each holds." },
    sheet(list.node),
  );
}
