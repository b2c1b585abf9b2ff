// A gateway's keys. A new one is shown once, inside a configuration for each kind of client.

import { get, post } from "../../api/client.js";
import { addButton } from "../../ui/button.js";
import { ask, show } from "../../ui/dialog.js";
import { cap, checkbox, group, text } from "../../ui/fields.js";
import { badge, card, clipped, code, empty, muted, row } from "../../ui/panels.js";
import { pagedTable } from "../../ui/table.js";
import { tabs } from "../../ui/tabs.js";
import { credentialColumns, expiry, shownOnce } from "../credentials.js";
import { capText } from "../wording.js";
import { clientConfigurations } from "./clients.js";

/** @import { Gateway, Key } from "../../api/records.js" */
/** @import { Visit } from "../../shell/router.js" */
/** @import { Column } from "../../ui/table.js" */

/**
 * @param {string} url
 * @param {string} key
 */
function showKey(url, key) {
  const clients = clientConfigurations(url, key).map(({ client, where, text }) => [
    client,
    [muted(where), code(`${client} configuration`, text)],
  ]);
  show(
    { title: "The key is ready", roomy: true },
    shownOnce(),
    code("Key", key),
    tabs("Clients", Object.fromEntries(clients)),
  );
}

/**
 * @param {Visit} visit
 * @param {Gateway} gateway
 */
export function keysCard({ path, operator }, gateway) {
  const keys = `${path}/keys`;
  /** @type {Column<Key>[]} */
  const columns = [
    ["Subject", (key) => row(clipped(key.subject), key.delegates && badge("Delegates", "info"))],
    ["Cap", (key) => capText(key.cap)],
    ...credentialColumns("key", keys, () => list.reload()),
  ];
  const list = pagedTable({
    label: "Keys",
    columns,
    load: (paging) => get(keys, paging),
    empty: () =>
      empty(
        "key",
        "No keys yet",
        "A new key comes with a configuration for your client, ready to paste.",
      ),
  });
  function add() {
    const fields = group(
      {
        subject: text("Subject", "", {
          required: true,
          hint: "Who calls with it. Usage and workspaces go by this name.",
        }),
        expires_at: expiry(),
        ...(operator && { cap: cap("Spending cap", null) }),
        delegates: checkbox("Calls for other users", false, {
          hint: "For a chat front end: X-User-Email names the caller.",
        }),
      },
      "stack",
    );
    ask(
      {
        title: "New key",
        action: "Create key",
        submit: () => post(keys, fields.read()),
        after({ key }) {
          list.reload();
          showKey(gateway.url, key);
        },
      },
      fields.node,
    );
  }
  return card({ title: "Keys", actions: addButton("New key", add) }, list.node);
}
