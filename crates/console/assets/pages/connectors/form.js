// Adding or changing a connector.

import { create, put } from "../../api/client.js";
import { ask } from "../../ui/dialog.js";
import { fill, h } from "../../ui/dom.js";
import { namedEntries } from "../../ui/entries.js";
import { file, group, json, NAME, select, text } from "../../ui/fields.js";
import { stack } from "../../ui/panels.js";

/** @import { Connector } from "../../api/records.js" */
/** @typedef {{ node: HTMLElement, read: () => object | Promise<object> }} Definition */

export const KINDS = { mcp: "MCP server", stdio: "MCP command", openapi: "OpenAPI" };

/**
 * @param {string} noun
 * @param {Record<string, string>} [values] As the API masks them. It keeps those sent back so.
 */
function secrets(noun, values = {}) {
  const fields = (/** @type {string} */ value) => [
    text("Value", value, { type: "password", autocomplete: "new-password" }),
  ];
  return namedEntries({ noun, label: "Name", values, blank: "", fields });
}

/** @param {Connector} [old] */
function authentication(old) {
  const placeholder = '{"type": "basic", "username": "…", "password": "…"}';
  const { node, read } = json("As JSON", old?.auth ?? undefined, {
    placeholder,
    hint: "The type is basic, oauth_client_credentials or per_caller.",
  });
  return {
    node: h("details", { open: !!old?.auth }, h("summary", {}, "Other authentication"), node),
    read,
  };
}

/** @type {Record<Connector["kind"], (old?: Connector) => Definition>} */
const DEFINITIONS = {
  mcp: (old) =>
    group(
      {
        url: text("URL", old?.url, {
          type: "url",
          required: true,
          placeholder: "https://mcp.example.com/mcp",
        }),
        headers: secrets("header", old?.headers),
        auth: authentication(old),
      },
      "stack",
    ),

  stdio: (old) =>
    group(
      {
        command: Array.isArray(old?.command)
          ? json("Command", old.command, { required: true })
          : text("Command", old?.command, {
              required: true,
              class: "mono",
              placeholder: "npx -y some-mcp-server",
              hint: "It runs in a sandbox, once for each caller.",
            }),
        env: secrets("variable", old?.env),
      },
      "stack",
    ),

  openapi(old) {
    const hint = `OpenAPI 3 or Swagger 2, as JSON or YAML.${old ? " Choose none to keep the present one." : ""}`;
    const spec = file("Description", { required: !old, hint });
    const base = text("Base URL", old?.base_url, {
      type: "url",
      hint: "Replaces the servers that the description names.",
    });
    const rest = group(
      { headers: secrets("header", old?.headers), auth: authentication(old) },
      "stack",
    );
    return {
      node: stack(spec.node, base.node, rest.node),
      read: async () => ({
        spec: (await spec.read()?.text()) ?? old?.spec,
        base_url: base.read() || null,
        ...rest.read(),
      }),
    };
  },
};

/**
 * @param {string} path Of the list.
 * @param {Connector | undefined} old
 * @param {(connector: Connector) => unknown} after
 */
export function editConnector(path, old, after) {
  const name = text("Name", "", NAME);
  const kinds = /** @type {[Connector["kind"], string][]} */ (Object.entries(KINDS));
  /** @type {() => void} */
  const onchange = () => fill(slot, (definition = DEFINITIONS[kind.read()]()).node);
  const kind = select("Kind", kinds, old?.kind, { onchange });
  /** @type {Definition} */
  let definition = DEFINITIONS[kind.read()](old);
  /** @type {HTMLElement} */
  const slot = h("div", {}, definition.node);
  async function submit() {
    const body = { ...old, kind: kind.read(), ...(await definition.read()) };
    return old ? put(`${path}/${old.name}`, body) : create(`${path}/${name.read()}`, body);
  }
  ask(
    {
      title: old ? `Edit ${old.name}` : "New connector",
      about:
        "Tollgate asks the upstream for its tools before it saves. Secrets are never shown again.",
      action: old ? "Save" : "Add connector",
      roomy: true,
      submit,
      after,
    },
    !old && group({ name, kind }).node,
    slot,
  );
}
