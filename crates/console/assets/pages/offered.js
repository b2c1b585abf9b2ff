// The tools of a connector or a plugin, and deleting either.

import { remove } from "../api/client.js";
import { iconButton } from "../ui/button.js";
import { confirm } from "../ui/dialog.js";
import { clipped, empty, sheet } from "../ui/panels.js";
import { pagedTable, slice } from "../ui/table.js";
import { gist } from "./wording.js";

/** @import { ToolSummary } from "../api/records.js" */

/** @param {ToolSummary[]} tools */
export function offeredTools(tools) {
  const list = pagedTable({
    label: "Tools",
    load: (paging) => slice(tools, paging),
    columns: [
      ["Tool", (tool) => clipped(tool.name), "mono"],
      ["Description", gist, "prose"],
    ],
    empty: () => empty("plugin", "No tools", "It offers none at present."),
  });
  return sheet(list.node);
}

/**
 * @param {string} path Of the list.
 * @param {string} name
 * @param {() => unknown} after
 */
export function deleteCapability(path, name, after) {
  const about = "Its tools leave every gateway that has them, and its secrets are lost.";
  return iconButton("trash", `Delete ${name}`, () =>
    confirm({
      title: `Delete ${name}?`,
      about,
      action: "Delete",
      submit: () => remove(`${path}/${name}`),
      after,
    }),
  );
}
