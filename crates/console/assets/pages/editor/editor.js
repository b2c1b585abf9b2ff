// The form for a gateway's or a plan's settings.

import { get, put, remove } from "../../api/client.js";
import { stringify } from "../../api/json.js";
import { go } from "../../shell/router.js";
import { button } from "../../ui/button.js";
import { confirm } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { form } from "../../ui/form.js";
import { tabs } from "../../ui/tabs.js";
import { toast } from "../../ui/toast.js";
import { capabilitiesSection } from "./capabilities.js";
import { policySection } from "./policy.js";
import { accessSection, limitsSection, pricesSection, sandboxSection } from "./sections.js";

/** @import { Settings } from "../../api/records.js" */
/** @import { Visit } from "../../shell/router.js" */
/** @import { Field } from "../../ui/fields.js" */
/** @typedef {Field<Partial<Record<keyof Settings, unknown>>>} Section */

/**
 * @param {Visit} visit With the path of the gateway or plan.
 * @param {Settings} settings Those in force.
 */
export async function editor(visit, settings) {
  /** @type {Record<string, Section>} */
  const sections = {
    Capabilities: await capabilitiesSection(visit.account, settings),
    Prices: pricesSection(settings),
    Limits: limitsSection(settings),
    Policy: await policySection(visit, settings),
    Sandbox: sandboxSection(settings),
    Access: accessSection(settings),
  };
  const read = () => Object.values(sections).flatMap((section) => Object.entries(section.read()));
  const before = Object.fromEntries(read().map(([field, value]) => [field, stringify(value)]));
  const changes = () => read().filter(([field, value]) => stringify(value) !== before[field]);

  // Only what was changed is laid over a fresh copy. That keeps a colleague's change to another
  // setting, and lets the settings that were not touched go on following their plan.
  async function submit() {
    await put(visit.path, { ...(await get(visit.path)), ...Object.fromEntries(changes()) });
    toast("The changes are saved.");
    visit.reload();
  }

  const status = h("span", { role: "status" });
  const bar = h("div", { class: "card row save-bar", hidden: true });
  const panels = Object.fromEntries(
    Object.entries(sections).map(([title, { node }]) => [title, node]),
  );
  const element = form({
    action: "Save changes",
    submit,
    layout(send, problem) {
      bar.append(problem, status, button("Discard", visit.reload), send);
      return [
        tabs("Settings", panels, {
          first: visit.query.get("tab"),
          onselect: (tab) => visit.remember({ tab }),
        }),
        bar,
      ];
    },
  });
  element.addEventListener("input", () => {
    const changed = changes().map(([field]) => field.replaceAll("_", " "));
    bar.hidden = changed.length === 0;
    status.textContent = `Not saved: ${changed.join(", ")}`;
  });
  visit.guard(() => !bar.hidden);
  return element;
}

/**
 * @param {Visit} visit
 * @param {string} noun
 * @param {string} about What comes of it.
 */
export function deleteButton({ path, name, guard }, noun, about) {
  return button(
    "Delete",
    () =>
      confirm({
        title: `Delete ${name}?`,
        about,
        action: `Delete ${noun}`,
        typed: name,
        submit: () => remove(path),
        after() {
          guard(() => false);
          go(path.slice(0, path.lastIndexOf("/")));
        },
      }),
    { icon: "trash" },
  );
}
