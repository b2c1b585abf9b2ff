// What keys and tenants' tokens have in common: an expiry, and being revoked.

import { remove } from "../api/client.js";
import { iconButton } from "../ui/button.js";
import { confirm } from "../ui/dialog.js";
import { select } from "../ui/fields.js";
import { moment } from "../ui/format.js";
import { badge, muted, notice } from "../ui/panels.js";

/** @import { Credential } from "../api/records.js" */
/** @import { Column } from "../ui/table.js" */

export function expiry() {
  const days = select("Expires", [
    ["", "Never"],
    ["1", "In a day"],
    ["30", "In 30 days"],
    ["90", "In 90 days"],
    ["365", "In a year"],
  ]);
  const read = () =>
    days.read() ? new Date(Date.now() + Number(days.read()) * 86_400_000).toISOString() : null;
  return { node: days.node, read };
}

export const shownOnce = () =>
  notice("warn", "Copy it now. It is stored as a hash, so it cannot be shown again.");

/**
 * @param {string} noun
 * @param {string} path Of the list.
 * @param {() => unknown} changed
 * @returns {Column<Credential>[]}
 */
export function credentialColumns(noun, path, changed) {
  /** @param {Credential} credential */
  const revoke = ({ id }) =>
    iconButton("trash", `Revoke ${noun} ${id}`, () =>
      confirm({
        title: `Revoke ${noun} ${id}?`,
        about: "Whatever uses it is refused from now on.",
        action: "Revoke",
        submit: () => remove(`${path}/${id}`),
        after: changed,
      }),
    );
  return [
    ["Id", ({ id }) => id, "mono"],
    ["Created", ({ created_at }) => moment(created_at)],
    [
      "Expires",
      ({ expires_at: at }) =>
        !at ? muted("Never") : Date.parse(at) > Date.now() ? moment(at) : badge("Expired", "bad"),
    ],
    ["Actions", revoke, "actions"],
  ];
}
