// All accounts. The API searches and pages, so only one page of them is ever here.

import { create, get } from "../../api/client.js";
import { go } from "../../shell/router.js";
import { addButton, button } from "../../ui/button.js";
import { ask } from "../../ui/dialog.js";
import { bare, integer, NAME, text } from "../../ui/fields.js";
import { whole } from "../../ui/format.js";
import { empty, page, row, sheet } from "../../ui/panels.js";
import { pagedTable } from "../../ui/table.js";
import { accountLink, capText, standing } from "../wording.js";
import { topUp } from "./top-up.js";

/** @import { Account } from "../../api/records.js" */
/** @import { Visit } from "../../shell/router.js" */
/** @import { Column } from "../../ui/table.js" */

function addAccount() {
  const name = text("Name", "", NAME);
  const limit = integer("Credit limit", null, {
    placeholder: "0",
    hint: "How far below zero it may go. Leave it empty for a prepaid account.",
  });
  ask(
    {
      title: "New account",
      action: "Create account",
      submit: () => create(`/accounts/${name.read()}`, { credit_limit: limit.read() ?? 0 }),
      after: (account) => go(`/accounts/${account.name}`),
    },
    name.node,
    limit.node,
  );
}

/** @param {Visit} visit */
export function accountsPage({ query, remember }) {
  const oninput = () => {
    remember({ search: search.read() });
    list.restart();
  };
  const search = text("Search accounts", query.get("search"), {
    type: "search",
    placeholder: "Search by name",
    oninput,
  });
  /** @type {Column<Account>[]} */
  const columns = [
    ["Account", (account) => accountLink(account.name)],
    ["Status", standing],
    ["Balance", (account) => whole(account.balance), "number"],
    ["Spent", (account) => whole(account.spent), "number"],
    ["Credit limit", (account) => whole(account.credit_limit), "number"],
    ["Cap", (account) => capText(account.cap), "number"],
    [
      "Actions",
      (account) => {
        const control = button("Top up", () => topUp(account, list.reload), { kind: "quiet" });
        control.ariaLabel = `Top up ${account.name}`;
        return control;
      },
      "actions",
    ],
  ];
  const list = pagedTable({
    label: "Accounts",
    columns,
    load: (paging) => get("/accounts", { ...paging, search: search.read() }),
    empty: () =>
      search.read()
        ? empty("search", "No account matches", `No account has “${search.read()}” in its name.`)
        : empty(
            "account",
            "No accounts yet",
            "An account is a tenant, with its own balance, gateways and tools.",
          ),
  });
  const heading = {
    title: "Accounts",
    about: "Your tenants, and what they have left to spend.",
    actions: addButton("New account", addAccount),
  };
  return page(heading, sheet(row(bare(search)), list.node));
}
