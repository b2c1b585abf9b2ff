// Drives a node with the official TypeScript client. Arguments: the URL, a key, and its version, 1 or 2.

import { createRequire } from "node:module";

const [url, key, version] = process.argv.slice(2);
const load = createRequire(`${process.env.NODE_PACKAGES}/`);
const { Client, StreamableHTTPClientTransport } =
  version === "2"
    ? load("@modelcontextprotocol/client")
    : {
        ...load("@modelcontextprotocol/sdk/client/index.js"),
        ...load("@modelcontextprotocol/sdk/client/streamableHttp.js"),
      };

const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
const requestInit = { headers: { Authorization: `Bearer ${key}` } };
const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit });
await client.connect(transport);

const seen = { revision: transport.protocolVersion, progress: [] };
seen.first_tool = (await client.listTools()).tools[0].name;
const options = { onprogress: ({ message }) => seen.progress.push(message) };
const call = { name: "bash_tool", arguments: { command: "echo Hello from sandbox" } };
const result = await (version === "2"
  ? client.callTool(call, options)
  : client.callTool(call, undefined, options));
seen.text = result.content[0].text;
seen.cost = result._meta["dev.tollgate/call"].cost;
seen.code = await client.callTool({ name: "nothing", arguments: {} }).catch((error) => error.code);
await client.close();
console.log(JSON.stringify(seen));
