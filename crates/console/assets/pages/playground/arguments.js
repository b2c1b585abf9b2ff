// A field for each argument that a tool's schema names.

import { stringify } from "../../api/json.js";
import { group, json, longText, select } from "../../ui/fields.js";

/** @import { Schema } from "../../api/records.js" */
/** @import { Field } from "../../ui/fields.js" */

const HINT_LENGTH = 200;

/**
 * An optional argument that is left empty is not sent. Judging the rest is left to the gateway.
 * @param {string} name
 * @param {Schema} schema
 * @param {boolean} required
 * @returns {Field<unknown>}
 */
function argumentField(name, schema, required) {
  const [type] = [schema.type].flat().filter((each) => each !== "null");
  const label = required ? name : `${name} (optional)`;
  const options = {
    hint: `${schema.description ?? ""}`.slice(0, HINT_LENGTH),
    placeholder: stringify(schema.default),
  };
  const values = Array.isArray(schema.enum) ? schema.enum : type === "boolean" && [true, false];
  if (values) {
    /** @type {[string, string][]} */
    const offered = values.map((value, index) => [
      `${index}`,
      typeof value === "string" ? value : stringify(value),
    ]);
    const { node, read } = select(
      label,
      required ? offered : [["none", ""], ...offered],
      null,
      options,
    );
    return { node, read: () => values[Number(read())] };
  }
  if (type === "string") {
    const { node, read } = longText(label, "", { ...options, rows: 1 });
    return { node, read: () => (required ? read() : read() || undefined) };
  }
  return json(label, undefined, {
    ...options,
    required,
    rows: 1,
    placeholder: options.placeholder ?? `${type ?? "any value"}, as JSON`,
  });
}

/**
 * @param {Schema} schema
 * @returns {Field<unknown>}
 */
export function argumentFields({ properties, required }) {
  if (!properties) return json("Arguments", {}, { rows: 4 });
  const needed = new Set(Array.isArray(required) ? required : []);
  const fields = Object.entries(properties)
    .toSorted(([one], [other]) => Number(needed.has(other)) - Number(needed.has(one)))
    .map(([name, schema]) => [name, argumentField(name, schema ?? {}, needed.has(name))]);
  return group(Object.fromEntries(fields), "stack");
}
