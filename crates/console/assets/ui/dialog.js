// Modal dialogs. The browser traps the focus, closes them on Escape and gives the focus back.

import { button } from "./button.js";
import { h, uniqueId } from "./dom.js";
import { text } from "./fields.js";
import { form } from "./form.js";
import { stack } from "./panels.js";

/** @import { Child } from "./dom.js" */
/** @typedef {{ title: string, about?: string, roomy?: boolean }} Heading */

/** @param {HTMLDialogElement} dialog */
export function present(dialog) {
  dialog.addEventListener("close", () => dialog.remove());
  document.body.appendChild(dialog).showModal();
}

/**
 * @param {Heading} heading
 * @param {(close: () => void) => Child} content
 */
function open({ title, about, roomy }, content) {
  const id = uniqueId();
  const dialog = h("dialog", { class: roomy && "roomy", "aria-labelledby": id });
  const words = h("div", {}, h("h2", { id }, title), about && h("p", {}, about));
  const close = () => dialog.close();
  dialog.append(stack(h("div", { class: "heading" }, words), content(close)));
  present(dialog);
  return close;
}

/**
 * Gives the function that closes it.
 * @param {Heading & { actions?: Child }} heading
 * @param {Child[]} content
 */
export function show(heading, ...content) {
  return open(heading, (close) => {
    const done = button("Done", close, { kind: "primary" });
    return stack(...content, h("div", { class: "row end" }, heading.actions, done));
  });
}

/**
 * Closes when `submit` succeeds, and only then calls `after`, which may move the focus.
 * @template Result
 * @param {Heading & { action: string, kind?: "primary" | "danger", submit: () => Promise<Result>, after: (result: Result) => unknown }} question
 * @param {Child[]} content
 */
export function ask(question, ...content) {
  open(question, (close) =>
    form({
      ...question,
      async submit() {
        const result = await question.submit();
        close();
        question.after(result);
      },
      layout: (send, problem) => [
        ...content.flat(),
        problem,
        h("div", { class: "row end" }, button("Cancel", close), send),
      ],
    }),
  );
}

/**
 * Asks before something that cannot be undone. With `typed`, that name has to be typed out.
 * @param {Heading & { action: string, typed?: string, submit: () => Promise<unknown>, after: () => unknown }} question
 */
export function confirm({ typed, ...question }) {
  const pattern = typed?.replaceAll("-", "\\x2d");
  ask(
    { ...question, kind: "danger" },
    typed && text(`Type ${typed} to confirm`, "", { required: true, pattern }).node,
  );
}
