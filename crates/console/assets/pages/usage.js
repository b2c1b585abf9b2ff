// Spend and errors over some days, for the deployment and for one account alike.

import { barChart, shareBar } from "../ui/chart.js";
import { count, headline, percent, whole } from "../ui/format.js";
import { card, clipped, columns, stack } from "../ui/panels.js";
import { table } from "../ui/table.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { Summary, Tally } from "../api/records.js" */

/** @param {Tally} tally */
const errorRate = ({ errors, calls }) => percent(calls && errors / calls);

/**
 * @param {Summary} summary
 * @returns {[string, string, string][]}
 */
export function usageFigures({ total, days }) {
  return [
    ["Spend", headline(total.cost), `credits in ${days.length} days`],
    ["Calls", headline(total.calls), `${whole(days.at(-1)?.calls ?? 0)} today`],
    ["Error rate", errorRate(total), count(total.errors, "error")],
  ];
}

/** @param {Summary} summary */
export function usageCharts({ days }) {
  const spend = days.map(({ name, cost, calls }) => ({
    day: name,
    value: Number(cost),
    words: `${count(cost, "credit")} for ${count(calls, "call")}`,
  }));
  const errors = days.map((day) => ({
    day: day.name,
    value: day.errors,
    words: `${count(day.errors, "error")}, ${errorRate(day)} of calls`,
  }));
  return columns(
    card(
      { title: "Spend", about: "Credits a day, in UTC, less refunds" },
      stack(barChart("Spend by day", "info", spend)),
    ),
    card(
      { title: "Errors", about: "Calls a day with any outcome but ok" },
      stack(barChart("Errors by day", "bad", errors)),
    ),
  );
}

/**
 * @param {string} noun
 * @param {Tally[]} tallies The highest spend first.
 * @param {(name: string) => Child} [label]
 */
export function ranking(noun, tallies, label = clipped) {
  const title = `Top ${noun.toLowerCase()}s`;
  const highest = Number(tallies[0]?.cost);
  return card(
    { title },
    table(
      title,
      [
        [noun, (tally) => label(tally.name)],
        ["Calls", (tally) => whole(tally.calls), "number"],
        ["Errors", errorRate, "number"],
        [
          "Spend",
          (tally) => [headline(tally.cost), shareBar(Number(tally.cost) / highest)],
          "number",
        ],
      ],
      tallies,
    ),
  );
}
