// Numbers and times, in the reader's locale.

import { h } from "./dom.js";

/** @typedef {number | bigint} Whole */

export const whole = new Intl.NumberFormat().format;
export const brief = new Intl.NumberFormat(undefined, {
  notation: "compact",
  maximumFractionDigits: 1,
}).format;
export const percent = new Intl.NumberFormat(undefined, {
  style: "percent",
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
}).format;

const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DATE = new Intl.DateTimeFormat(undefined, {
  dateStyle: "medium",
  timeStyle: "short",
  hourCycle: "h23",
});

/**
 * Exact while it fits in a headline.
 * @param {Whole} amount
 */
export function headline(amount) {
  return Math.abs(Number(amount)) < 10_000_000 ? whole(amount) : brief(amount);
}

/**
 * @param {Whole} amount
 * @param {string} noun
 */
export function count(amount, noun) {
  return `${whole(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** @param {string} day As `2027-01-31`, in UTC like all of the ledger's days. */
export function shortDay(day) {
  return DAY.format(new Date(day));
}

/**
 * The time of day for today, and the date too for any other.
 * @param {string} timestamp
 */
export function moment(timestamp) {
  const date = new Date(timestamp);
  const format = date.toDateString() === new Date().toDateString() ? CLOCK : DATE;
  return h("time", { datetime: timestamp, title: timestamp }, format.format(date));
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  if (milliseconds < 1) return "<1 ms";
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`;
  if (milliseconds < 120_000) return `${(milliseconds / 1000).toFixed(1)} s`;
  return `${Math.round(milliseconds / 60_000)} min`;
}

/** @param {unknown} error */
export function reason(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {number} size */
export function bytes(size) {
  return size < 1e6 ? `${Math.ceil(size / 1e3)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}
