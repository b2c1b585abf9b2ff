// How records that several pages show are put into words.

import { button } from "../ui/button.js";
import { h } from "../ui/dom.js";
import { whole } from "../ui/format.js";
import { badge, clipped, muted, row } from "../ui/panels.js";

/** @import { Account, Cap, Price, ToolSummary } from "../api/records.js" */

const CAPABILITIES_SHOWN = 4;
const GIST_LENGTH = 160;

/** @type {[part: keyof Price, title: string, unit: string][]} */
export const PRICE_PARTS = [
  ["per_call", "Per call", "a call"],
  ["per_second", "Per second", "a second"],
  ["per_million_input_tokens", "Per 1M tokens in", "per 1M tokens in"],
  ["per_million_output_tokens", "Per 1M tokens out", "per 1M tokens out"],
];

/** @param {Price} price */
export function priceText(price) {
  const parts = PRICE_PARTS.flatMap(([part, , unit]) =>
    price[part] ? `${whole(price[part])} ${unit}` : [],
  );
  return parts.join(" + ") || "Free";
}

/** @param {Cap | null} cap */
export function capText(cap) {
  return cap
    ? `${whole(cap.credits)} ${cap.per === "total" ? "in total" : `a ${cap.per}`}`
    : muted("None");
}

/** @param {Account} account */
export function standing({ suspended, balance, credit_limit, low_balance }) {
  if (suspended) return badge("Suspended", "bad");
  if (balance <= -credit_limit) return badge("Out of credits", "warn");
  if (low_balance !== null && balance <= low_balance) return badge("Low balance", "warn");
  return badge("Active", "good");
}

/** @param {string[]} names */
export function capabilityBadges(names) {
  const more = names.length - CAPABILITIES_SHOWN;
  return row(
    names.slice(0, CAPABILITIES_SHOWN).map((name) => badge(name)),
    more > 0 && muted(`+${more}`),
  );
}

/**
 * @param {string} path
 * @param {string} text
 */
export const link = (path, text) => h("a", { href: `#${path}` }, clipped(text));

/** @param {string} name */
export const accountLink = (name) => link(`/accounts/${name}`, name);

/**
 * A name in a table that opens a dialog.
 * @param {string} text
 * @param {() => unknown} open
 */
export function opener(text, open) {
  const element = button("", open);
  element.className = "link";
  element.append(clipped(text));
  return element;
}

/**
 * The breadcrumb of a page within an account, or of none outside one.
 * @param {string} account
 * @param {[label: string, path: string][]} below
 * @returns {[string, string][] | undefined}
 */
export function trail(account, ...below) {
  if (!account) return undefined;
  const base = `#/accounts/${account}`;
  return [
    [account, base],
    ...below.map(([label, path]) => /** @type {[string, string]} */ ([label, base + path])),
  ];
}

/**
 * The start of a tool's description.
 * @param {ToolSummary} tool
 */
export function gist({ description }) {
  const [start = ""] = (description ?? "").trim().split(/(?<=\.)\s|\n/, 1);
  return muted(start.length > GIST_LENGTH ? `${start.slice(0, GIST_LENGTH)}…` : start);
}
