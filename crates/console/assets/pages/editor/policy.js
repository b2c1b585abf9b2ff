// The autonomy policy's rules, with a tester beside them.

import { entries } from "../../ui/entries.js";
import { group, select, text } from "../../ui/fields.js";
import { card, columns, stack } from "../../ui/panels.js";
import { policyTester } from "./tester.js";

/** @import { Autonomy, Effect, Rule, Settings } from "../../api/records.js" */
/** @import { Visit } from "../../shell/router.js" */
/** @import { Field } from "../../ui/fields.js" */
/** @import { Section } from "./editor.js" */

/** @type {[Effect, string][]} */
const EFFECTS = [
  ["allow", "Allow"],
  ["deny", "Deny"],
  ["ask", "Ask a person"],
];

/** @type {(rule: Rule) => Field<Rule>} */
const ruleField = (rule) => {
  const when = text("When", rule.when, { class: "mono", placeholder: "Always" });
  when.node.classList.add("wide");
  return group({
    tool: text("Tools", rule.tool, { required: true, class: "mono" }),
    effect: select("Effect", EFFECTS, rule.effect),
    when: { node: when.node, read: () => when.read() || undefined },
  });
};

/**
 * @param {Visit} visit
 * @param {Settings} settings
 * @returns {Promise<Section>}
 */
export async function policySection(visit, { autonomy }) {
  const rules = entries({
    noun: "rule",
    ordered: true,
    values: autonomy?.rules ?? [],
    blank: /** @type {Rule} */ ({ tool: "*", effect: "deny" }),
    field: ruleField,
  });
  const otherwise = select("When no rule matches", EFFECTS, autonomy?.default, {
    hint: "“Ask a person” refuses too, but tells the caller that approval is needed.",
  });
  /** @type {() => Autonomy} */
  const draft = () => ({ default: otherwise.read(), rules: rules.read() });
  const about =
    "The first that matches decides. A condition is CEL over args, caller, tool and claims.";
  const policy = card({ title: "Rules", about }, stack(rules.node, otherwise.node));
  const gatesNothing = () => draft().default === "allow" && draft().rules.length === 0;
  return {
    // A plan has no tools or callers of its own to try.
    node: columns(policy, visit.account && (await policyTester(visit.path, draft, policy))),
    read: () => ({ autonomy: gatesNothing() ? null : draft() }),
  };
}
