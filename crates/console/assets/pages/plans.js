// Plans: gateway settings that are written once and followed by many.

import { choices, create, get } from "../api/client.js";
import { go } from "../shell/router.js";
import { addButton } from "../ui/button.js";
import { ask } from "../ui/dialog.js";
import { NAME, select, text } from "../ui/fields.js";
import { whole } from "../ui/format.js";
import { empty, page, sheet } from "../ui/panels.js";
import { pagedTable } from "../ui/table.js";
import { deleteButton, editor } from "./editor/editor.js";
import { capabilityBadges, capText, link } from "./wording.js";

/** @import { Plan } from "../api/records.js" */
/** @import { Visit } from "../shell/router.js" */
/** @import { Column } from "../ui/table.js" */

/** @param {string | null} current */
export async function planChoice(current) {
  /** @type {[string, string][]} */
  const plans = (await choices("/plans")).map(({ name }) => [name, name]);
  const { node, read } = select("Plan", [["", "No plan"], ...plans], current);
  return { node, read: () => read() || null };
}

function addPlan() {
  const name = text("Name", "", NAME);
  ask(
    {
      title: "New plan",
      action: "Create plan",
      submit: () => create(`/plans/${name.read()}`, {}),
      after: (plan) => go(`/plans/${plan.name}`),
    },
    name.node,
  );
}

export function plansPage() {
  /** @type {Column<Plan>[]} */
  const columns = [
    ["Plan", ({ name }) => link(`/plans/${name}`, name)],
    ["Capabilities", (plan) => capabilityBadges(plan.capabilities)],
    ["Cap", (plan) => capText(plan.cap), "number"],
    ["Calls a minute", (plan) => whole(plan.rate_limit.per_minute), "number"],
  ];
  const list = pagedTable({
    label: "Plans",
    columns,
    load: (paging) => get("/plans", paging),
    empty: () =>
      empty("plan", "No plans yet", "With a plan, a price changes for all of its tenants at once."),
  });
  const about = "Tools, prices and limits that many gateways follow.";
  return page({ title: "Plans", about, actions: addButton("New plan", addPlan) }, sheet(list.node));
}

/** @param {Visit} visit */
export async function planPage(visit) {
  return page(
    {
      title: visit.name,
      about: "A change here reaches every gateway that follows this plan.",
      trail: [["Plans", "#/plans"]],
      actions: deleteButton(visit, "plan", "This is refused while a gateway follows it."),
    },
    await editor(visit, await get(visit.path)),
  );
}
