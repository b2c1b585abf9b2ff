// An account's WebAssembly plugins, or the operator's shared ones, with their versions.

import { create, get, patch, put } from "../api/client.js";
import { stringify } from "../api/json.js";
import { addButton, button } from "../ui/button.js";
import { ask, show } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { file, NAME, select, text } from "../ui/fields.js";
import { bytes, count, moment, whole } from "../ui/format.js";
import { code, empty, page, sheet } from "../ui/panels.js";
import { pagedTable } from "../ui/table.js";
import { deleteCapability, offeredTools } from "./offered.js";
import { opener, trail } from "./wording.js";

/** @import { Plugin } from "../api/records.js" */
/** @import { Visit } from "../shell/router.js" */
/** @import { Column } from "../ui/table.js" */

/** @param {Plugin} plugin */
function showPlugin({ name, version, tools, summary }) {
  const grants = h(
    "details",
    {},
    h("summary", {}, "Permissions and limits"),
    code("Permissions and limits", stringify(summary, 2)),
  );
  show(
    { title: name, about: `Version ${version}, with ${count(tools.length, "tool")}.`, roomy: true },
    offeredTools(tools),
    grants,
  );
}

/** @param {Visit} visit */
export function pluginsPage({ path, account }) {
  /** @param {string} [existing] */
  function upload(existing) {
    const name = text("Name", "", NAME);
    const component = file("File", {
      required: true,
      hint: "A WASI 0.2 component or a .npack. A large one takes a while to compile.",
    });
    ask(
      {
        title: existing ? `New version of ${existing}` : "Upload a plugin",
        action: "Upload",
        submit: () =>
          (existing ? put : create)(`${path}/${existing ?? name.read()}`, component.read()),
        after(plugin) {
          list.reload();
          showPlugin(plugin);
        },
      },
      !existing && name.node,
      component.node,
    );
  }
  /** @param {Plugin} plugin */
  function rollBack({ name, version, versions }) {
    const wanted = select(
      "Version",
      versions
        .toReversed()
        .map((each) => [
          `${each.version}`,
          `${each.version}, from ${moment(each.created_at).textContent}`,
        ]),
      `${version}`,
    );
    ask(
      {
        title: `Roll back ${name}`,
        about: "Calls that are running finish on the version they started with.",
        action: "Use this version",
        submit: () => patch(`${path}/${name}`, { version: Number(wanted.read()) }),
        after: list.reload,
      },
      wanted.node,
    );
  }
  /** @type {Column<Plugin>[]} */
  const columns = [
    ["Plugin", (plugin) => opener(plugin.name, () => showPlugin(plugin))],
    ["Version", (plugin) => `v${plugin.version}`],
    ["Uploaded", (plugin) => moment(plugin.created_at)],
    ["Size", (plugin) => bytes(plugin.size), "number"],
    ["Tools", (plugin) => whole(plugin.tools.length), "number"],
    [
      "Actions",
      (plugin) => [
        plugin.versions.length > 1 &&
          button("Roll back", () => rollBack(plugin), { kind: "quiet" }),
        button("New version", () => upload(plugin.name), { kind: "quiet" }),
        deleteCapability(path, plugin.name, list.reload),
      ],
      "actions",
    ],
  ];
  const list = pagedTable({
    label: "Plugins",
    columns,
    load: (paging) => get(path, paging),
    empty: () =>
      empty(
        "plugin",
        "No plugins yet",
        "Upload a WebAssembly component, and each function that it exports becomes a tool.",
      ),
  });
  return page(
    {
      title: account ? "Plugins" : "Shared plugins",
      about: `WebAssembly components that ${account ? "this account's" : "any account's"} gateways can offer.`,
      trail: trail(account),
      actions: addButton("Upload plugin", () => upload()),
    },
    sheet(list.node),
  );
}
