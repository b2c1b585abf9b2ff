// An account's calls as they settle, each with a way to its trace.

import { get, postOnce } from "../api/client.js";
import { button } from "../ui/button.js";
import { ask, show } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { checkbox, integer } from "../ui/fields.js";
import { count, duration, moment, whole } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { badge, clipped, empty, facts, muted, page, sheet } from "../ui/panels.js";
import { pagedTable } from "../ui/table.js";
import { toast } from "../ui/toast.js";
import { opener, trail } from "./wording.js";

/** @import { Call } from "../api/records.js" */
/** @import { Visit } from "../shell/router.js" */
/** @import { Tone } from "../ui/panels.js" */
/** @import { Column } from "../ui/table.js" */

/** @type {Record<string, Tone>} */
const TONES = { ok: "good", tool_error: "warn", failed: "bad", denied: "bad", ambiguous: "bad" };

/** @param {Call} call */
const outcome = (call) => badge(call.outcome.replace("_", " "), TONES[call.outcome]);
/** @param {Call} call */
const took = (call) => duration(Date.parse(call.settled_at) - Date.parse(call.admitted_at));
/** @param {Call} call */
const refundable = (call) => BigInt(call.cost) - BigInt(call.refunded);

/**
 * @param {string | null} jaeger
 * @param {string | null} id
 * @param {number} [digits]
 */
function trace(jaeger, id, digits) {
  if (!id) return null;
  if (!jaeger) return id.slice(0, digits);
  const href = `${jaeger.replace(/\/$/, "")}/trace/${id}`;
  return h(
    "a",
    { href, target: "_blank", rel: "noreferrer", title: "Open in Jaeger" },
    id.slice(0, digits),
    digits ? icon("external") : null,
  );
}

/**
 * @param {string} account
 * @param {Call} call
 * @param {() => unknown} done
 */
function refund(account, call, done) {
  const send = postOnce(`/accounts/${account}/refunds`);
  const amount = integer("Credits to give back", refundable(call), { required: true });
  ask(
    {
      title: "Refund this call",
      action: "Refund",
      submit: () => send({ call_id: call.id, amount: amount.read() }),
      after() {
        toast("The call is refunded.");
        done();
      },
    },
    amount.node,
  );
}

/** @param {Visit} visit */
export function callsPage({ path, account, viewer, operator, left }) {
  /** @param {Call} call */
  function showCall(call) {
    const actions =
      operator &&
      refundable(call) > 0 &&
      button("Refund…", () => {
        close();
        refund(account, call, list.reload);
      });
    const close = show(
      { title: call.tool, actions },
      facts({
        Outcome: outcome(call),
        Cost: count(call.cost, "credit"),
        Refunded: call.refunded > 0 && count(call.refunded, "credit"),
        Caller: call.caller,
        Gateway: call.gateway,
        Key: call.key,
        Admitted: call.admitted_at,
        Took: took(call),
        Node: call.node,
        Call: h("code", {}, call.id),
        Trace: call.trace_id && h("code", {}, trace(viewer.jaeger_url, call.trace_id)),
      }),
    );
  }
  /** @type {Column<Call>[]} */
  const columns = [
    ["Time", (call) => moment(call.settled_at)],
    ["Tool", (call) => opener(call.tool, () => showCall(call)), "mono"],
    ["Outcome", outcome],
    ["Caller", (call) => clipped(call.caller)],
    ["Gateway", (call) => clipped(call.gateway)],
    ["Took", took, "number"],
    [
      "Cost",
      (call) => [
        call.refunded > 0 && muted(`${whole(call.refunded)} refunded of `),
        whole(call.cost),
      ],
      "number",
    ],
    ["Trace", (call) => trace(viewer.jaeger_url, call.trace_id, 8) ?? muted("None"), "mono"],
  ];
  const live = checkbox("Live", true);
  const start = h(
    "a",
    { class: "button", href: `#/accounts/${account}/playground` },
    "Open the playground",
  );
  const list = pagedTable({
    label: "Calls",
    columns,
    load: (paging) => get(path, paging),
    empty: () => empty("calls", "No calls yet", "They appear here as they end.", start),
    live: { until: left, wanted: live.read },
  });
  const about = "What ran, how it ended and what it cost, newest first.";
  return page(
    { title: "Calls", about, trail: trail(account), actions: live.node },
    sheet(list.node),
  );
}
