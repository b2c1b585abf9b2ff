// JSON that keeps every digit. Credits go up to 2^63, and a JavaScript number is exact to 2^53.

/**
 * @param {string} text
 * @returns {any} With a `bigint` for each whole number that is too large for a `number`.
 */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: { source?: string }) => unknown} */
  const exact = (_key, value, { source = "" } = {}) =>
    !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  return JSON.parse(text, exact);
}

/**
 * @param {unknown} value
 * @param {number} [indent]
 */
export function stringify(value, indent) {
  const { rawJSON } = /** @type {JSON & { rawJSON(text: string): unknown }} */ (JSON);
  return JSON.stringify(
    value,
    (_key, each) => (typeof each === "bigint" ? rawJSON(`${each}`) : each),
    indent,
  );
}
