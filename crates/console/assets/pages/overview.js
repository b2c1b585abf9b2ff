// The operator's first page: the whole deployment's last 30 days.

import { choices, get } from "../api/client.js";
import { h } from "../ui/dom.js";
import { count, moment, whole } from "../ui/format.js";
import { loaded, repeat } from "../ui/loading.js";
import { columns, empty, figures, page, sheet, stack } from "../ui/panels.js";
import { ranking, usageCharts, usageFigures } from "./usage.js";
import { accountLink } from "./wording.js";

/** @import { ClusterNode, Summary } from "../api/records.js" */
/** @import { Visit } from "../shell/router.js" */

const RECOUNT_POLL_MS = 2000;

/** @param {Visit} visit */
export function overviewPage({ left }) {
  let outdated = false;
  let firstCount = "";
  const usage = loaded(async () => {
    /** @type {[Summary, ClusterNode[]]} */
    const [summary, nodes] = await Promise.all([get("/usage/summary"), choices("/nodes")]);
    // One newer count is enough. On a busy deployment there is always a still newer one coming.
    firstCount ||= summary.as_of;
    outdated = summary.outdated && summary.as_of === firstCount;
    const sessions = nodes.reduce((sum, node) => sum + node.sessions, 0);
    const start = h("a", { class: "button primary", href: "#/accounts" }, "Go to accounts");
    return stack(
      figures([
        ...usageFigures(summary),
        ["Live sessions", whole(sessions), `on ${count(nodes.length, "node")}`],
      ]),
      summary.total.calls === 0
        ? sheet(
            empty(
              "chart",
              "No calls yet",
              "Open an account, then make a key for a client or run a tool in the playground.",
              start,
            ),
          )
        : [
            usageCharts(summary),
            columns(
              ranking("Account", summary.accounts, accountLink),
              ranking("Tool", summary.tools),
            ),
          ],
      h("p", { class: "hint" }, "As of ", moment(summary.as_of), outdated && ". Counting again…"),
    );
  });
  repeat(left, RECOUNT_POLL_MS, () => outdated && usage.refresh());
  return page({ title: "Overview", about: "All accounts, over the last 30 days." }, usage.node);
}
