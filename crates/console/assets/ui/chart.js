// A bar for each day. The pointer or the arrow keys pick a day, and the caption reads it out.

import { fill, h, step } from "./dom.js";
import { brief, shortDay } from "./format.js";

/** @typedef {{ day: string, value: number, words: string }} Bar */

const INTERVALS = 4;

/**
 * The least round step whose last gridline is not below `highest`.
 * @param {number} highest
 */
function gridStep(highest) {
  const least = Math.max(1, highest / INTERVALS);
  const unit = 10 ** Math.floor(Math.log10(least));
  return unit * ([1, 2, 3, 4, 5, 6, 8].find((factor) => unit * factor >= least) ?? 10);
}

/**
 * @param {string} label
 * @param {"info" | "bad"} tone
 * @param {Bar[]} bars Oldest first.
 */
export function barChart(label, tone, bars) {
  const interval = gridStep(Math.max(...bars.map((bar) => bar.value)));
  const last = bars.length - 1;
  const caption = h("figcaption");
  let chosen = last;

  const lanes = bars.map(({ value }, index) => {
    const bar = h("i");
    bar.style.height = value ? `max(2px, ${(100 * value) / (interval * INTERVALS)}%)` : "0";
    return h("div", { onpointerenter: () => choose(index) }, bar);
  });
  const plot = h(
    "div",
    {
      class: "plot",
      role: "slider",
      tabindex: 0,
      "aria-label": label,
      "aria-valuemin": 0,
      "aria-valuemax": last,
      onpointerleave: () => choose(last),
      onkeydown: (event) => choose(step(event, "horizontal", chosen, bars.length) ?? chosen),
    },
    lanes,
  );

  /** @param {number} index */
  function choose(index) {
    const bar = bars[index];
    if (!bar) return;
    lanes[chosen]?.classList.remove("chosen");
    lanes[index]?.classList.add("chosen");
    chosen = index;
    fill(caption, h("strong", {}, shortDay(bar.day)), bar.words);
    plot.ariaValueNow = String(index);
    plot.ariaValueText = `${shortDay(bar.day)}: ${bar.words}`;
  }
  choose(last);

  const scale = Array.from({ length: INTERVALS + 1 }, (_, line) =>
    brief(interval * (INTERVALS - line)),
  );
  const dates = bars
    .filter((_, index) => [0, last >> 1, last].includes(index))
    .map((bar) => shortDay(bar.day));
  return h(
    "figure",
    { class: `chart ${tone}` },
    caption,
    axis("scale", scale),
    plot,
    axis("dates", dates),
  );
}

/**
 * @param {string} kind
 * @param {string[]} labels
 */
function axis(kind, labels) {
  return h(
    "div",
    { class: kind, "aria-hidden": "true" },
    labels.map((label) => h("span", {}, label)),
  );
}

/** @param {number} fraction */
export function shareBar(fraction) {
  const bar = h("i");
  bar.style.width = `${100 * fraction || 0}%`;
  return h("span", { class: "share" }, bar);
}
