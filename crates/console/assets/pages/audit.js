// Every change that was made through the admin API.

import { get } from "../api/client.js";
import { stringify } from "../api/json.js";
import { show } from "../ui/dialog.js";
import { bare, NAME, text } from "../ui/fields.js";
import { moment } from "../ui/format.js";
import { badge, clipped, code, empty, facts, page, row, sheet } from "../ui/panels.js";
import { pagedTable } from "../ui/table.js";
import { opener } from "./wording.js";

/** @import { AuditEntry } from "../api/records.js" */
/** @import { Visit } from "../shell/router.js" */
/** @import { Column } from "../ui/table.js" */

/** @param {AuditEntry} entry */
const result = ({ status }) =>
  status === null ? badge("Unfinished", "warn") : badge(`${status}`, status < 400 ? "good" : "bad");

/** @param {AuditEntry} entry */
function showEntry(entry) {
  const { method, path, time, actor, detail } = entry;
  show(
    { title: `${method} ${path}`, roomy: true },
    facts({ Time: time, By: actor, Result: result(entry) }),
    detail !== null && code("What was set", stringify(detail, 2)),
  );
}

/** @param {Visit} visit */
export function auditPage({ query, remember }) {
  const oninput = () => {
    if (!account.control.checkValidity()) return;
    remember({ account: account.read() });
    list.restart();
  };
  const account = text("Account", query.get("account"), {
    type: "search",
    placeholder: "An account's whole name",
    pattern: NAME.pattern,
    oninput,
  });
  /** @type {Column<AuditEntry>[]} */
  const columns = [
    ["Time", (entry) => moment(entry.time)],
    ["By", (entry) => clipped(entry.actor)],
    ["Method", (entry) => badge(entry.method)],
    ["Path", (entry) => opener(entry.path, () => showEntry(entry)), "long"],
    ["Result", result],
  ];
  const list = pagedTable({
    label: "Audit log",
    columns,
    load: (paging) => get("/audit", { ...paging, account: account.read() }),
    empty: () =>
      empty(
        "audit",
        "No changes",
        account.read()
          ? "None has been made to an account of this name."
          : "None has been made yet.",
      ),
  });
  return page(
    { title: "Audit log", about: "Who changed what, newest first." },
    sheet(row(bare(account)), list.node),
  );
}
