// Which tools a gateway has, and how it lists them.

import { choices } from "../../api/client.js";
import { h } from "../../ui/dom.js";
import { checkbox, group, select } from "../../ui/fields.js";
import { count } from "../../ui/format.js";
import { card, stack } from "../../ui/panels.js";

/** @import { Settings } from "../../api/records.js" */
/** @import { Section } from "./editor.js" */

const BUILT_IN = {
  computer: "A shell, an editor and a sub-agent",
  file: "Read, write and share files",
  sandbox: "Run programs, take snapshots",
  browser: "Chromium in the sandbox",
  web: "Search and fetch pages",
  http: "Any HTTP request",
};

/**
 * Each capability's name, and a line about it. An account's own hides a shared one of its name.
 * @param {string} account Empty for a plan.
 */
async function available(account) {
  const owners = [["Shared", ""], ...(account ? [["Own", `/accounts/${account}`]] : [])];
  const lists = owners.flatMap(([whose, base]) =>
    ["connector", "plugin"].map(async (kind) =>
      (await choices(`${base}/${kind}s`)).map(
        (each) =>
          /** @type {[string, string]} */ ([
            each.name,
            `${whose} ${kind}, ${count(each.tool_count ?? each.tools.length, "tool")}`,
          ]),
      ),
    ),
  );
  return new Map([...Object.entries(BUILT_IN), ...(await Promise.all(lists)).flat()]);
}

/**
 * @param {string} account
 * @param {Settings} settings
 * @returns {Promise<Section>}
 */
export async function capabilitiesSection(account, settings) {
  const known = await available(account);
  const names = [...new Set([...known.keys(), ...settings.capabilities])];
  const boxes = new Map(
    names.map((name) => [
      name,
      checkbox(name, settings.capabilities.includes(name), {
        hint: known.get(name) ?? "Nothing here has this name yet",
      }),
    ]),
  );
  // Tools are listed in the order of their capabilities, so those already there keep their places.
  const chosen = () =>
    [...new Set([...settings.capabilities, ...names])].filter((name) => boxes.get(name)?.read());
  const listing = group(
    {
      presentation: select(
        "How tools are listed",
        [
          ["direct", "Direct: every tool"],
          ["discovery", "Discovery: search, read a schema, run"],
          ["unified", "Unified: one tool for everything"],
        ],
        settings.presentation,
      ),
      all_own_capabilities: checkbox(
        "Add all of the account's connectors and plugins",
        settings.all_own_capabilities,
        { hint: "Also those that it adds later." },
      ),
    },
    "stack",
  );
  return {
    node: stack(
      card(
        { title: "Capabilities", about: "Callers get the tools of those that are ticked." },
        stack(
          h(
            "div",
            { class: "choices" },
            [...boxes.values()].map((box) => box.node),
          ),
        ),
      ),
      card({ title: "Presentation" }, listing.node),
    ),
    read: () => ({ capabilities: chosen(), ...listing.read() }),
  };
}
