// A form that is sent once at a time, and keeps what was typed when the API refuses it.

import { whileBusy } from "./button.js";
import { fill, h } from "./dom.js";
import { reason } from "./format.js";
import { notice } from "./panels.js";
import { toast } from "./toast.js";

/** @import { Child } from "./dom.js" */

/**
 * @param {object} form
 * @param {string} form.action The label of its button.
 * @param {"primary" | "danger"} [form.kind]
 * @param {() => unknown} form.submit
 * @param {(send: HTMLElement, problem: HTMLElement) => Child} form.layout
 */
export function form({ action, kind = "primary", submit, layout }) {
  const send = h("button", { class: `button ${kind}` }, action);
  const problem = h("div", { class: "slot" });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    fill(problem);
    whileBusy(send, submit).catch((error) => {
      // Its dialog or page may have been left while the request was under way.
      if (!problem.isConnected) return toast(reason(error));
      fill(problem, notice("bad", reason(error)));
      problem.scrollIntoView({ block: "nearest" });
    });
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    send.click();
  };
  return h("form", { class: "stack", onsubmit, onkeydown }, layout(send, problem));
}
