// A server on the official TypeScript SDK 1.x. Over HTTP it prints its port first.
const http = require("node:http");
const { randomUUID } = require("node:crypto");
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { SSEServerTransport } = require("@modelcontextprotocol/sdk/server/sse.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const {
  StreamableHTTPServerTransport,
} = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const { SubscribeRequestSchema } = require("@modelcontextprotocol/sdk/types.js");
const { z } = require("zod");

function build() {
  const capabilities = { logging: {}, resources: { subscribe: true } };
  const mcp = new McpServer({ name: "node-sdk", version: "1" }, { capabilities });
  const tool = (name, inputSchema, run) =>
    mcp.registerTool(name, { inputSchema }, async (args, extra) => ({
      content: [{ type: "text", text: String(await run(args, extra)) }],
    }));
  let lingered = 0;
  let cancelled = 0;
  let subscribed = false;

  tool("echo", { text: z.string() }, ({ text }) => text);
  tool("pid", {}, () => process.pid);
  tool("exit", {}, () => {
    console.error(`cannot use ${process.env.KEY}`);
    process.exit(1);
  });
  const report = async ({ _meta, sendNotification }) => {
    const params = {
      progressToken: _meta?.progressToken,
      progress: 1,
      total: 2,
      message: "waiting",
    };
    if (params.progressToken) await sendNotification({ method: "notifications/progress", params });
  };
  const linger = async (extra) => {
    const stopped = new Promise((resolve) => extra.signal.addEventListener("abort", resolve));
    lingered += 1;
    await report(extra);
    await stopped;
    cancelled += 1;
  };
  // With no related request named, the question travels on the session's own stream.
  tool("greet", { linger: z.boolean().optional() }, async (args, extra) => {
    await report(extra);
    const requestedSchema = { type: "object", properties: { name: { type: "string" } } };
    const answer = await mcp.server.elicitInput({ message: "Who is there?", requestedSchema });
    return args.linger ? linger(extra) : `hello ${answer.content.name}`;
  });
  tool("linger", {}, (_, extra) => linger(extra));
  tool("lingered", {}, () => lingered);
  tool("cancelled", {}, () => cancelled);
  tool("touch", {}, async () => {
    for (const uri of subscribed ? ["note://other", "note://one"] : []) {
      await mcp.server.sendResourceUpdated({ uri });
    }
    await mcp.server.sendToolListChanged();
  });
  mcp.registerResource("note", "note://one", {}, (uri) => ({
    contents: [{ uri: uri.href, text: "a note" }],
  }));
  mcp.server.setRequestHandler(SubscribeRequestSchema, () => {
    subscribed = true;
    return {};
  });
  return mcp;
}

const sessions = new Map();

async function streamable(request, response) {
  let transport = sessions.get(request.headers["mcp-session-id"]);
  if (!transport) {
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await build().connect(transport);
  }
  await transport.handleRequest(request, response);
}

async function sse(request, response) {
  const url = new URL(request.url, "http://localhost");
  const known = sessions.get(url.searchParams.get("sessionId"));
  if (request.method === "GET") {
    const transport = new SSEServerTransport("/messages", response);
    sessions.set(transport.sessionId, transport);
    await build().connect(transport);
  } else if (known) {
    await known.handlePostMessage(request, response);
  } else {
    response.writeHead(404).end();
  }
}

if (process.argv[2] === "stdio") {
  console.log("A banner, which is not JSON");
  build().connect(new StdioServerTransport());
} else {
  const server = http.createServer({ streamable, sse }[process.argv[2]]);
  server.listen(0, "127.0.0.1", () => console.log(server.address().port));
}
