// Shows a tool's JSON-RPC reply. It is a stranger's data: text stays text, and no link is followed.

import { stringify } from "../../api/json.js";
import { h } from "../../ui/dom.js";
import { count, duration } from "../../ui/format.js";
import { badge, code, muted, notice, row } from "../../ui/panels.js";

/** @typedef {{ type?: string, text?: unknown, mimeType?: string, data?: string }} Block */
/**
 * @typedef {object} Reply
 * @property {{ content?: Block[], isError?: boolean, _meta?: Record<string, { cost?: number }> }} [result]
 * @property {{ code: number, message: string }} [error]
 */

/** More than this takes a browser seconds to lay out. */
const SHOWN_CHARACTERS = 200_000;
const SHOWN_BLOCKS = 50;

/**
 * @param {string} label
 * @param {string} text
 */
function excerpt(label, text) {
  const left = text.length - SHOWN_CHARACTERS;
  return code(
    label,
    left > 0 ? `${text.slice(0, SHOWN_CHARACTERS)}\n… and ${count(left, "more character")}` : text,
  );
}

/** @param {Block} block */
function presentBlock(block) {
  if (block.type === "image" && /^image\/(png|jpeg|gif|webp)$/.test(block.mimeType ?? "")) {
    return h("img", {
      class: "picture",
      alt: "The picture that the tool returned",
      src: `data:${block.mimeType};base64,${block.data}`,
    });
  }
  return excerpt("Output", typeof block.text === "string" ? block.text : stringify(block, 2));
}

/**
 * @param {Reply} reply
 * @param {number} milliseconds
 */
export function presentReply(reply, milliseconds) {
  const { result, error } = reply;
  const cost = result?._meta?.["dev.tollgate/call"]?.cost;
  const verdict = error
    ? badge(`error ${error.code}`, "bad")
    : result?.isError
      ? badge("tool error", "warn")
      : badge("ok", "good");
  return [
    row(
      verdict,
      muted(duration(milliseconds)),
      cost !== undefined && muted(`· ${count(cost, "credit")}`),
    ),
    error && notice("bad", error.message),
    ...(result?.content ?? []).slice(0, SHOWN_BLOCKS).map(presentBlock),
    h("details", {}, h("summary", {}, "The whole reply"), excerpt("Reply", stringify(reply, 2))),
  ];
}
