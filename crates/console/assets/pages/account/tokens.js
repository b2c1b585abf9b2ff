// The tokens with which a tenant manages its own account.

import { get, post } from "../../api/client.js";
import { button } from "../../ui/button.js";
import { ask, show } from "../../ui/dialog.js";
import { group, text } from "../../ui/fields.js";
import { card, clipped, code, empty } from "../../ui/panels.js";
import { pagedTable } from "../../ui/table.js";
import { credentialColumns, expiry, shownOnce } from "../credentials.js";

/** @import { Token } from "../../api/records.js" */
/** @import { Column } from "../../ui/table.js" */

/** @param {string} path */
export function tokensCard(path) {
  /** @type {Column<Token>[]} */
  const columns = [
    ["Label", (token) => clipped(token.label)],
    ...credentialColumns("token", path, () => list.reload()),
  ];
  const list = pagedTable({
    label: "Tenant tokens",
    columns,
    load: (paging) => get(path, paging),
    empty: () => empty("key", "No tokens", "Only the operator can manage this account."),
  });
  function add() {
    const fields = group({ label: text("Label", "", { required: true }), expires_at: expiry() });
    ask(
      {
        title: "New tenant token",
        action: "Create token",
        submit: () => post(path, fields.read()),
        after({ token }) {
          list.reload();
          show(
            {
              title: "The token is ready",
              about: "It signs in to this console and the admin API.",
            },
            shownOnce(),
            code("Token", token),
          );
        },
      },
      fields.node,
    );
  }
  const about =
    "A tenant manages its own keys, connectors and plugins with one, and never its credits, prices or limits.";
  return card(
    { title: "Tenant tokens", about, actions: button("New token", add, { icon: "add" }) },
    list.node,
  );
}
