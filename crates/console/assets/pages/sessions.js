// The workspaces that are live on a worker.

import { get, remove } from "../api/client.js";
import { button } from "../ui/button.js";
import { confirm } from "../ui/dialog.js";
import { count, moment } from "../ui/format.js";
import { badge, clipped, empty, page, sheet } from "../ui/panels.js";
import { pagedTable } from "../ui/table.js";
import { accountLink } from "./wording.js";

/** @import { Session } from "../api/records.js" */
/** @import { Visit } from "../shell/router.js" */
/** @import { Column } from "../ui/table.js" */

/** @param {Visit} visit */
export function sessionsPage({ left }) {
  /** @param {Session} session */
  const stop = ({ id, subject }) =>
    confirm({
      title: `Stop the session of ${subject}?`,
      about:
        "Its commands and background jobs end. Its files stay, and its next call starts it again.",
      action: "Stop session",
      submit: () => remove(`/sessions/${encodeURIComponent(id)}`),
      after: list.reload,
    });
  /** @type {Column<Session>[]} */
  const columns = [
    ["Account", (session) => accountLink(session.account)],
    ["Gateway", (session) => clipped(session.gateway)],
    ["Subject", (session) => clipped(session.subject)],
    ["Chat", (session) => clipped(session.chat)],
    ["Node", (session) => clipped(session.node), "mono"],
    ["State", ({ calls }) => (calls ? badge(count(calls, "call"), "good") : badge("Idle"))],
    ["Last used", (session) => moment(session.last_used_at)],
    ["Actions", (session) => button("Stop", () => stop(session), { kind: "quiet" }), "actions"],
  ];
  const list = pagedTable({
    label: "Sessions",
    columns,
    load: (paging) => get("/sessions", paging),
    empty: () =>
      empty(
        "session",
        "No live sessions",
        "One starts with a caller's first sandbox call, and stops when it has been idle.",
      ),
    live: { until: left },
  });
  return page(
    { title: "Sessions", about: "The sandboxes that are running now." },
    sheet(list.node),
  );
}
