// What each kind of client needs in order to use a gateway. `tollgate connect` knows more kinds.

/** @param {string} text */
const forShell = (text) => `'${text.replaceAll("'", `'\\''`)}'`;
/** @param {unknown} value */
const asJson = (value) => JSON.stringify(value, null, 2);

/**
 * @param {string} url
 * @param {string} key
 * @returns {{ client: string, where: string, text: string }[]}
 */
export function clientConfigurations(url, key) {
  const headers = { Authorization: `Bearer ${key}` };
  const header = forShell(`Authorization: ${headers.Authorization}`);
  const list = forShell(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list" }));
  return [
    {
      client: "Claude Code",
      where: "Run this command.",
      text: `claude mcp add --transport http --scope user tollgate ${forShell(url)} \\\n  --header ${header}`,
    },
    {
      client: "Cursor",
      where: "Merge this into ~/.cursor/mcp.json. Many other clients read the same form.",
      text: asJson({ mcpServers: { tollgate: { url, headers } } }),
    },
    {
      client: "VS Code",
      where: "Merge this into the file that “MCP: Open User Configuration” opens.",
      text: asJson({ servers: { tollgate: { type: "http", url, headers } } }),
    },
    {
      client: "Codex",
      where: "Add this to ~/.codex/config.toml.",
      text: `[mcp_servers.tollgate]\nurl = ${asJson(url)}\nhttp_headers = { Authorization = ${asJson(headers.Authorization)} }`,
    },
    {
      client: "curl",
      where: "This lists the gateway's tools, and costs nothing.",
      text: [
        `curl ${forShell(url)}`,
        `-H ${header}`,
        "-H 'Content-Type: application/json'",
        `-d ${list}`,
      ].join(" \\\n  "),
    },
  ];
}
