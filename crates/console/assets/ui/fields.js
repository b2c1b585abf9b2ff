// Form fields. Each is a labelled control, and a function that reads its value in the API's form.

import { parse, stringify } from "../api/json.js";
import { h, uniqueId } from "./dom.js";
import { reason } from "./format.js";

/** @import { Attributes, Child } from "./dom.js" */
/** @import { Whole } from "./format.js" */
/** @import { Cap } from "../api/records.js" */
/**
 * @template Value
 * @typedef {{ node: HTMLElement, read: () => Value }} Field
 */
/** @typedef {Attributes & { hint?: string }} Options A hint, and attributes of the control. */

/** What the API takes as the name of an account, a gateway, a connector or a plugin. */
export const NAME = {
  required: true,
  pattern: "[A-Za-z0-9_\\-]{1,64}",
  hint: "Up to 64 letters, digits, hyphens and underscores.",
};

/**
 * @template {"input" | "select" | "textarea"} Tag
 * @param {Tag} tag
 * @param {string} label
 * @param {Options} options
 * @param {Child} [content]
 */
function labelled(tag, label, { hint, ...attributes }, content) {
  const id = uniqueId();
  const common = {
    id,
    autocomplete: "off",
    spellcheck: "false",
    "aria-describedby": !!hint && `${id}-hint`,
  };
  const control = h(tag, { ...common, ...attributes }, content);
  const title = h("label", { for: id }, label);
  const note = hint && h("p", { class: "hint", id: `${id}-hint` }, hint);
  const node =
    attributes.type === "checkbox"
      ? h("div", { class: "check" }, control, title, note)
      : h("div", { class: "field" }, title, control, note);
  return { node, control };
}

/**
 * @param {string} label
 * @param {string | null} [value]
 * @param {Options} [options]
 */
export function text(label, value, options = {}) {
  const { node, control } = labelled("input", label, { value: value ?? "", ...options });
  return { node, control, read: () => control.value.trim() };
}

/**
 * Text exactly as it was typed.
 * @param {string} label
 * @param {string} [value]
 * @param {Options} [options]
 */
export function longText(label, value, options = {}) {
  const { node, control } = labelled(
    "textarea",
    label,
    { class: "mono", rows: 3, ...options },
    value,
  );
  return { node, control, read: () => control.value };
}

/**
 * @param {string} label
 * @param {string[]} values
 * @param {Options} [options]
 */
export function lines(label, values, options) {
  const field = longText(label, values.join("\n"), options);
  return {
    ...field,
    read: () =>
      field
        .read()
        .split("\n")
        .flatMap((line) => line.trim() || []),
  };
}

/**
 * A whole number, or `null` when it is left empty. A number input would round a large one.
 * @param {string} label
 * @param {Whole | null} [value]
 * @param {Options} [options]
 */
export function integer(label, value, options = {}) {
  const digits = {
    inputmode: "numeric",
    pattern: "\\s*\\d+\\s*",
    title: "A whole number, in digits only",
  };
  const field = text(label, value?.toString(), { ...digits, ...options });
  /** @type {() => Whole | null} */
  const read = () => (/^\d+$/.test(field.read()) ? parse(`${BigInt(field.read())}`) : null);
  return { ...field, read };
}

/**
 * `undefined` when it is left empty. A form is not sent while this holds anything but JSON.
 * @param {string} label
 * @param {unknown} value
 * @param {Options} [options]
 */
export function json(label, value, options) {
  const field = longText(label, stringify(value, 2), options);
  const read = () => {
    field.control.setCustomValidity("");
    try {
      return field.read().trim() ? parse(field.read()) : undefined;
    } catch (error) {
      field.control.setCustomValidity(`This is not JSON: ${reason(error)}`);
    }
  };
  field.control.addEventListener("input", read);
  return { ...field, read };
}

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {Options} [options]
 */
export function checkbox(label, checked, options = {}) {
  const { node, control } = labelled("input", label, { type: "checkbox", checked, ...options });
  return { node, control, read: () => control.checked };
}

/**
 * @template {string} Value
 * @param {string} label
 * @param {[value: Value, title: string][]} choices
 * @param {string | null} [value]
 * @param {Options} [options]
 */
export function select(label, choices, value, options = {}) {
  const entries = choices.map(([each, title]) =>
    h("option", { value: each, selected: each === value }, title),
  );
  const { node, control } = labelled("select", label, options, entries);
  return { node, control, read: () => /** @type {Value} */ (control.value) };
}

/**
 * The control alone, for a toolbar.
 * @param {{ control: HTMLElement, node: HTMLElement }} field
 */
export function bare({ node, control }) {
  control.ariaLabel = node.querySelector("label")?.textContent ?? null;
  return control;
}

/**
 * @param {string} label
 * @param {Options} [options]
 */
export function file(label, options = {}) {
  const { node, control } = labelled("input", label, { type: "file", ...options });
  return { node, control, read: () => control.files?.[0] };
}

/**
 * @param {string} label
 * @param {Cap | null} value
 * @returns {Field<Cap | null>}
 */
export function cap(label, value) {
  const credits = integer(label, value?.credits, { placeholder: "No cap" });
  /** @type {[Cap["per"], string][]} */
  const periods = [
    ["day", "a day"],
    ["month", "a month"],
    ["total", "in total"],
  ];
  const per = select(`${label}: period`, periods, value?.per ?? "month");
  credits.node.append(h("div", { class: "pair" }, credits.control, bare(per)));
  const read = () => {
    const amount = credits.read();
    return amount === null ? null : { credits: amount, per: per.read() };
  };
  return { node: credits.node, read };
}

/**
 * Fields that are read as one object, side by side unless a layout is given.
 * @template {Record<string, Field<unknown>>} Fields
 * @param {Fields} fields
 * @param {"fields" | "stack"} [layout]
 * @returns {Field<{ [Name in keyof Fields]: ReturnType<Fields[Name]["read"]> }>}
 */
export function group(fields, layout = "fields") {
  const entries = Object.entries(fields);
  return {
    node: h(
      "div",
      { class: layout },
      entries.map(([, field]) => field.node),
    ),
    read: () =>
      /** @type {any} */ (Object.fromEntries(entries.map(([name, field]) => [name, field.read()]))),
  };
}
