// What only the operator may change about an account.

import { get, patch, remove } from "../../api/client.js";
import { recentAccount } from "../../shell/preferences.js";
import { go } from "../../shell/router.js";
import { button } from "../../ui/button.js";
import { confirm } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { cap, checkbox, group, integer } from "../../ui/fields.js";
import { form } from "../../ui/form.js";
import { card, page, row, stack } from "../../ui/panels.js";
import { toast } from "../../ui/toast.js";
import { trail } from "../wording.js";
import { tokensCard } from "./tokens.js";

/** @import { Account } from "../../api/records.js" */
/** @import { Visit } from "../../shell/router.js" */

/**
 * @param {string} path
 * @param {Account} account
 */
function termsCard(path, account) {
  const terms = group({
    credit_limit: integer("Credit limit", account.credit_limit, {
      required: true,
      hint: "How far below zero it may go.",
    }),
    cap: cap("Spending cap", account.cap),
    cycle_day: integer("Cycle day", account.cycle_day, {
      required: true,
      hint: "The day that its month starts on.",
    }),
    low_balance: integer("Low balance", account.low_balance, {
      placeholder: "None",
      hint: "A webhook is sent at this amount.",
    }),
  });
  const suspended = checkbox("Suspended", account.suspended, {
    hint: "Every request is refused until this is lifted.",
  });
  async function submit() {
    await patch(path, { ...terms.read(), suspended: suspended.read() });
    toast("The terms are saved.");
  }
  return card(
    { title: "Terms" },
    form({
      action: "Save terms",
      submit,
      layout: (send, problem) => [terms.node, suspended.node, problem, row(send)],
    }),
  );
}

/** @param {Visit} visit */
export async function accountSettingsPage({ account }) {
  const path = `/accounts/${account}`;
  const about = "Its balance, records, keys, secrets and workspaces go with it, for good.";
  const erase = () =>
    confirm({
      title: `Delete ${account}?`,
      about,
      action: "Delete account",
      typed: account,
      submit: () => remove(path),
      after() {
        recentAccount.set("");
        toast(`${account} is deleted.`);
        go("/accounts");
      },
    });
  const audit = h("a", { class: "button", href: `#/audit?account=${account}` }, "Audit log");
  return page(
    { title: "Settings", trail: trail(account), actions: audit },
    termsCard(path, await get(path)),
    tokensCard(`${path}/tokens`),
    card(
      { title: "Delete this account", about },
      stack(row(button("Delete account", erase, { kind: "danger" }))),
    ),
  );
}
