// One account's money and usage.

import { get, send } from "../../api/client.js";
import { addButton, button } from "../../ui/button.js";
import { h } from "../../ui/dom.js";
import { bare, select } from "../../ui/fields.js";
import { headline, whole } from "../../ui/format.js";
import { loaded } from "../../ui/loading.js";
import { columns, empty, figures, page, sheet, stack } from "../../ui/panels.js";
import { ranking, usageCharts, usageFigures } from "../usage.js";
import { standing } from "../wording.js";
import { topUp } from "./top-up.js";

/** @import { Account, Summary } from "../../api/records.js" */
/** @import { Visit } from "../../shell/router.js" */

const DAY_MS = 86_400_000;

/**
 * @param {string} account
 * @param {number} days
 */
async function exportUsage(account, days) {
  const from = new Date(Date.now() - (days - 1) * DAY_MS).toISOString().slice(0, 10);
  const reply = await send("GET", `/accounts/${account}/usage`, {
    query: { from },
    headers: { accept: "text/csv" },
  });
  const href = URL.createObjectURL(await reply.blob());
  h("a", { href, download: `${account}-usage-from-${from}.csv` }).click();
  URL.revokeObjectURL(href);
}

/** @param {Visit} visit */
export async function accountPage({ path, query, operator, remember, reload }) {
  /** @type {Account} */
  const account = await get(path);
  const onchange = () => {
    remember({ days: days.read() });
    usage.reload();
  };
  const days = select(
    "Period",
    ["7", "30", "90"].map((each) => [each, `Last ${each} days`]),
    query.get("days") ?? "30",
    { onchange },
  );
  const usage = loaded(async () => {
    /** @type {Summary} */
    const summary = await get(`${path}/usage/summary`, { days: days.read() });
    const start = h("a", { class: "button", href: `#${path}/gateways` }, "Go to gateways");
    const limit = account.credit_limit ? `, may owe ${headline(account.credit_limit)}` : "";
    return stack(
      figures([
        ["Balance", headline(account.balance), `${whole(account.held)} held${limit}`],
        ...usageFigures(summary),
      ]),
      summary.total.calls === 0
        ? sheet(
            empty(
              "chart",
              "No calls in this period",
              "A call needs credits, a gateway and one of that gateway's keys.",
              start,
            ),
          )
        : [
            usageCharts(summary),
            columns(ranking("Caller", summary.callers), ranking("Tool", summary.tools)),
          ],
    );
  });
  const actions = [
    bare(days),
    button("Export CSV", () => exportUsage(account.name, Number(days.read())), {
      icon: "download",
    }),
    operator && addButton("Top up", () => topUp(account, reload)),
  ];
  return page(
    {
      title: account.name,
      status: standing(account),
      trail: operator ? [["Accounts", "#/accounts"]] : undefined,
      actions,
    },
    usage.node,
  );
}
