// Adding credits to an account.

import { postOnce } from "../../api/client.js";
import { ask } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { integer } from "../../ui/fields.js";
import { whole } from "../../ui/format.js";
import { toast } from "../../ui/toast.js";

/** @import { Account } from "../../api/records.js" */

/**
 * @param {Account} account
 * @param {() => unknown} done
 */
export function topUp({ name, balance }, done) {
  const credit = postOnce(`/accounts/${name}/credits`);
  const preview = h("output", { class: "muted" }, `The balance is ${whole(balance)}.`);
  const oninput = () => {
    preview.value = `The balance goes from ${whole(balance)} to ${whole(BigInt(balance) + BigInt(amount.read() ?? 0))}.`;
  };
  const amount = integer("Credits to add", null, { required: true, oninput });
  ask(
    {
      title: `Top up ${name}`,
      action: "Add credits",
      submit: () => credit({ amount: amount.read() }),
      after(account) {
        toast(`${name} now has ${whole(account.balance)} credits.`);
        done();
      },
    },
    amount.node,
    preview,
  );
}
