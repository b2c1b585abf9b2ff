// A field that holds a list, whose entries can be added, removed and, where it matters, reordered.

import { button, iconButton } from "./button.js";
import { h } from "./dom.js";
import { text } from "./fields.js";
import { row, stack } from "./panels.js";

/** @import { Field } from "./fields.js" */

/**
 * @template Given, Value
 * @param {object} list
 * @param {string} list.noun
 * @param {Given[]} list.values
 * @param {Given} list.blank What a new entry starts as.
 * @param {(value: Given) => Field<Value>} list.field
 * @param {boolean} [list.ordered]
 * @returns {Field<Value[]>}
 */
export function entries({ noun, values, blank, field, ordered }) {
  const list = h(ordered ? "ol" : "ul", { class: "entries" });
  /** @type {WeakMap<Element, Field<Value>>} */
  const fields = new WeakMap();

  const changed = () => list.dispatchEvent(new Event("input", { bubbles: true }));

  /** @param {Given} value */
  function append(value) {
    const entry = field(value);
    const item = list.appendChild(h("li", {}, entry.node));
    const remove = iconButton("close", `Remove ${noun}`, () => {
      item.remove();
      add.focus();
      changed();
    });
    // It is the neighbour that moves, so the focus stays where it is.
    const swap = (/** @type {"up" | "down"} */ way) =>
      iconButton(way, `Move ${noun} ${way}`, () => {
        const other = way === "up" ? item.previousElementSibling : item.nextElementSibling;
        if (other) item[way === "up" ? "after" : "before"](other);
        changed();
      });
    item.append(h("div", {}, remove, ordered && [swap("up"), swap("down")]));
    fields.set(item, entry);
    return item;
  }

  const addBlank = () => {
    append(blank).querySelector("input")?.focus();
    changed();
  };
  const add = button(`Add ${noun}`, addBlank, { icon: "add" });
  values.forEach(append);
  return {
    node: stack(list, row(add)),
    read: () =>
      [...list.children].flatMap((item) => fields.get(item) ?? []).map((entry) => entry.read()),
  };
}

/**
 * A list of named values, read as an object. The form is not sent while a name is there twice.
 * @template Given, Value
 * @param {object} map
 * @param {string} map.noun
 * @param {string} map.label Of each name.
 * @param {Record<string, Given>} map.values
 * @param {Given} map.blank
 * @param {(value: Given) => Field<Value>[]} map.fields
 * @param {(values: Value[]) => unknown} [map.join] Makes one value of several fields.
 * @returns {Field<Record<string, unknown>>}
 */
export function namedEntries({ noun, label, values, blank, fields, join = ([only]) => only }) {
  const list = entries({
    noun,
    values: Object.entries(values),
    blank: /** @type {[string, Given]} */ (["", blank]),
    field([given, value]) {
      const name = text(label, given, { required: true, class: "mono" });
      const parts = fields(value);
      const node = h(
        "div",
        { class: "fields" },
        name.node,
        parts.map((part) => part.node),
      );
      return { node, read: () => ({ name, value: join(parts.map((part) => part.read())) }) };
    },
  });
  function read() {
    const seen = new Map();
    for (const { name, value } of list.read()) {
      name.control.setCustomValidity(seen.has(name.read()) ? "This is in the list twice." : "");
      seen.set(name.read(), value);
    }
    return Object.fromEntries(seen);
  }
  list.node.addEventListener("input", read);
  return { node: list.node, read };
}
