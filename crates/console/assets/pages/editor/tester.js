// Asks the API what the rules, as they are now typed, would decide for a call.

import { choices, post } from "../../api/client.js";
import { fill, h, uniqueId } from "../../ui/dom.js";
import { group, json, text } from "../../ui/fields.js";
import { reason } from "../../ui/format.js";
import { card, notice, stack } from "../../ui/panels.js";

/** @import { Autonomy, Effect, Tool } from "../../api/records.js" */
/** @import { Tone } from "../../ui/panels.js" */
/** @typedef {{ effect: Effect, rule: number | null, error: string | null, price: object | null, invalid_arguments: string | null }} Verdict */

const TYPING_PAUSE_MS = 200;

/** @type {Record<Effect, [Tone, string]>} */
const WORDS = {
  allow: ["good", "Allowed"],
  deny: ["bad", "Denied"],
  ask: ["warn", "Refused as needing approval"],
};

/** @param {Verdict} verdict */
function explain({ effect, rule, error, price, invalid_arguments }) {
  const [tone, words] = WORDS[effect];
  const grounds =
    rule === null
      ? ", since no rule matches."
      : ` by rule ${rule + 1}${error ? `, whose condition failed: ${error}` : "."}`;
  const remark = price
    ? invalid_arguments && `A real call would not get this far: ${invalid_arguments}`
    : "This gateway has no such tool.";
  return [
    notice(tone, [h("strong", {}, words), grounds]),
    remark && h("p", { class: "hint" }, remark),
  ];
}

/**
 * @param {string} path Of the gateway.
 * @param {() => Autonomy} draft
 * @param {HTMLElement} rules Where the draft is typed.
 */
export async function policyTester(path, draft, rules) {
  /** @type {Tool[]} */
  const tools = await choices(`${path}/tools`);
  const names = h(
    "datalist",
    { id: uniqueId() },
    tools.map(({ name }) => h("option", { value: name })),
  );
  // These are not settings, so they belong to no form and cannot keep the editor's from being sent.
  const apart = { form: "" };
  const who = group({
    tool: text("Tool", tools[0]?.name, { ...apart, class: "mono", list: names.id }),
    caller: text("Caller", "someone", apart),
  });
  const given = {
    arguments: json("Arguments", {}, { ...apart, rows: 4 }),
    claims: json("OAuth claims", undefined, { ...apart, rows: 2, placeholder: "None" }),
  };
  const data = group(given, "stack");
  const verdict = h(
    "div",
    { class: "stack", role: "status", "aria-label": "Verdict" },
    h("p", { class: "muted" }, "Type a call or change a rule to see the verdict."),
  );

  async function judge() {
    const call = { ...who.read(), ...data.read() };
    const malformed = Object.values(given).find(({ control }) => control.validationMessage);
    if (malformed) throw new Error(malformed.control.validationMessage);
    return explain(await post(`${path}/policy/test`, { ...call, autonomy: draft() }));
  }

  let pending = 0;
  function retest() {
    clearTimeout(pending);
    const turn = (pending = setTimeout(async () => {
      const content = await judge().catch((error) => notice("warn", reason(error)));
      if (turn === pending) fill(verdict, content);
    }, TYPING_PAUSE_MS));
  }

  const about =
    "Tries the rules as they are typed, saved or not. Nothing runs, and nothing is charged.";
  const tester = card({ title: "Tester", about }, stack(verdict, who.node, data.node, names));
  for (const part of [rules, tester]) part.addEventListener("input", retest);
  return tester;
}
