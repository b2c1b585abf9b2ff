// An MCP 2026-07-28 server with the tools, resources and prompts that the official conformance
// suite calls by name. It checks nothing about the protocol: that is left to the gateway in front
// of it. It prints its port first.
import { createHmac, randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const MCP = "io.modelcontextprotocol/";
const PNG =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
const WAV = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=";

const text = (text) => ({ type: "text", text });
const says = (words) => ({ content: [text(words)] });
const image = { type: "image", mimeType: "image/png", data: PNG };
const embedded = (uri) => ({
  type: "resource",
  resource: { uri, mimeType: "text/plain", text: "inside" },
});
const fromUser = (...blocks) => ({
  messages: blocks.map((content) => ({ role: "user", content })),
});
const fail = (code, message, data) => {
  throw { code, message, data };
};

const form = (properties) => ({
  method: "elicitation/create",
  params: { message: "Fill this in", requestedSchema: { type: "object", properties } },
});
const askName = form({ name: { type: "string" } });
const askModel = {
  method: "sampling/createMessage",
  params: { ...fromUser(text("Hi")), maxTokens: 9 },
};
const askRoots = { method: "roots/list", params: {} };

const key = randomBytes(32);
const seal = (round) => createHmac("sha256", key).update(String(round)).digest("hex");

// Asks each round of questions in turn, and then gives what `finish` makes of the last answers.
function asking(rounds, finish = (answers) => says(`state-ok ${JSON.stringify(answers)}`)) {
  return ({ inputResponses, requestState }) => {
    let round = requestState ? rounds.findIndex((_, at) => seal(at) === requestState) : 0;
    if (round < 0) fail(-32602, "The request state was changed");
    if (Object.keys(rounds[round]).every((name) => inputResponses?.[name] instanceof Object))
      round += 1;
    if (round === rounds.length) return finish(inputResponses);
    return {
      resultType: "input_required",
      inputRequests: rounds[round],
      requestState: seal(round),
    };
  };
}

const inSteps = (method, params) => async (request, notify) => {
  for (const step of [0, 50, 100]) {
    notify(method, params(step, request._meta));
    await sleep(20);
  }
  return says("done");
};
const logs = inSteps("notifications/message", (step) => ({ level: "info", data: `step ${step}` }));

const listeners = new Set();
let additions = 0;
const adds = (table, entry, list) => () => {
  table[`added_${(additions += 1)}`] = entry;
  listeners.forEach((listener) => listener(`notifications/${list}/list_changed`));
  return says("added");
};

const options = (...names) => names.map((name) => ({ const: name, title: name.toUpperCase() }));
const declared = (request) => request._meta[`${MCP}clientCapabilities`];

const prompts = {
  test_simple_prompt: () => fromUser(text("Hi")),
  test_prompt_with_arguments: ({ arguments: given }) =>
    fromUser(text(`${given.arg1} ${given.arg2}`)),
  test_prompt_with_embedded_resource: ({ arguments: given }) =>
    fromUser(embedded(given.resourceUri)),
  test_prompt_with_image: () => fromUser(image, text("Look")),
  test_input_required_result_prompt: asking([{ user_context: askName }], () =>
    fromUser(text("Hi")),
  ),
};

const tools = {
  test_simple_text: () => says("plain"),
  test_image_content: () => ({ content: [image] }),
  test_audio_content: () => ({ content: [{ type: "audio", mimeType: "audio/wav", data: WAV }] }),
  test_embedded_resource: () => ({ content: [embedded("test://embedded-resource")] }),
  test_multiple_content_types: () => ({
    content: [text("three"), image, embedded("test://mixed")],
  }),
  test_error_handling: () => ({ ...says("failed on purpose"), isError: true }),
  test_tool_with_logging: logs,
  test_logging_tool: logs,
  test_tool_with_progress: inSteps("notifications/progress", (progress, { progressToken }) => ({
    progressToken,
    progress,
    total: 100,
  })),
  test_sampling: asking([{ model: askModel }]),
  test_elicitation: asking([
    { user: form({ username: { type: "string" }, email: { type: "string" } }) },
  ]),
  test_streaming_elicitation: asking([{ user: askName }]),
  test_elicitation_sep1034_defaults: asking([
    {
      user: form({
        name: { type: "string", default: "John Doe" },
        age: { type: "integer", default: 30 },
        score: { type: "number", default: 95.5 },
        status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
        verified: { type: "boolean", default: true },
      }),
    },
  ]),
  test_elicitation_sep1330_enums: asking([
    {
      user: form({
        untitledSingle: { type: "string", enum: ["option1", "option2"] },
        titledSingle: { type: "string", oneOf: options("value1", "value2") },
        legacyEnum: { type: "string", enum: ["opt1", "opt2"], enumNames: ["One", "Two"] },
        untitledMulti: { type: "array", items: { type: "string", enum: ["option1", "option2"] } },
        titledMulti: { type: "array", items: { anyOf: options("value1", "value2") } },
      }),
    },
  ]),
  test_missing_capability: (request) =>
    declared(request).sampling
      ? says("able")
      : fail(-32021, "Sampling is needed", { requiredCapabilities: { sampling: {} } }),
  test_input_required_result_elicitation: asking([{ user_name: askName }]),
  test_input_required_result_sampling: asking([{ capital_question: askModel }]),
  test_input_required_result_list_roots: asking([{ client_roots: askRoots }]),
  test_input_required_result_request_state: asking([
    { confirm: form({ ok: { type: "boolean" } }) },
  ]),
  test_input_required_result_multiple_inputs: asking([
    { user_name: askName, greeting: askModel, client_roots: askRoots },
  ]),
  test_input_required_result_multi_round: asking([
    { step1: askName },
    { step2: form({ color: { type: "string" } }) },
  ]),
  test_input_required_result_tampered_state: asking([
    { confirm: form({ ok: { type: "boolean" } }) },
  ]),
  test_input_required_result_capabilities: (request) =>
    asking([declared(request).elicitation ? { user: askName } : { model: askModel }])(request),
  test_mirrored_header: () => says("routed"),
  json_schema_2020_12_tool: () => says("valid"),
};
tools.test_trigger_tool_change = adds(tools, tools.test_simple_text, "tools");
tools.test_trigger_prompt_change = adds(prompts, prompts.test_simple_prompt, "prompts");

const schemas = {
  test_mirrored_header: { properties: { region: { type: "string", "x-mcp-header": "Region" } } },
  json_schema_2020_12_tool: {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    $defs: { address: { $anchor: "addressDef", type: "object" } },
    properties: { address: { $ref: "#/$defs/address" }, phone: {}, email: {} },
    allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
    if: { required: ["address"] },
    then: { required: ["phone"] },
    else: { required: ["email"] },
    additionalProperties: false,
  },
};

const resources = {
  "test://static-text": { mimeType: "text/plain", text: "unchanging" },
  "test://static-binary": { mimeType: "image/png", blob: PNG },
  "test://watched-resource": { mimeType: "text/plain", text: "watched" },
};

function read({ uri }) {
  const id = uri.match(/^test:\/\/template\/(.+)\/data$/)?.[1];
  const found = resources[uri] ?? (id && { mimeType: "text/plain", text: `data for ${id}` });
  return cached({ contents: [{ uri, ...(found ?? fail(-32602, "No such resource", { uri })) }] });
}

const cached = (result) => ({ ...result, ttlMs: 0, cacheScope: "private" });
const described = (table, more = () => ({})) =>
  Object.keys(table).map((name) => ({ name, description: `The fixture ${name}`, ...more(name) }));
const named = (table) => (request, notify) =>
  (table[request.name] ?? fail(-32602, "No such name"))(request, notify);

const methods = {
  "server/discover": () =>
    cached({
      supportedVersions: ["2026-07-28"],
      capabilities: {
        tools: { listChanged: true },
        prompts: { listChanged: true },
        resources: { subscribe: true },
        completions: {},
        logging: {},
      },
    }),
  "tools/list": () =>
    cached({
      tools: described(tools, (name) => ({ inputSchema: { type: "object", ...schemas[name] } })),
    }),
  "tools/call": named(tools),
  "prompts/list": () => cached({ prompts: described(prompts) }),
  "prompts/get": named(prompts),
  "resources/list": () => cached({ resources: described(resources, (uri) => ({ uri })) }),
  "resources/templates/list": () =>
    cached({ resourceTemplates: [{ name: "data", uriTemplate: "test://template/{id}/data" }] }),
  "resources/read": read,
  "completion/complete": () => ({ completion: { values: ["one"] } }),
  "subscriptions/listen": ({ notifications }, notify, id) => {
    const _meta = { [`${MCP}subscriptionId`]: id };
    notify("notifications/subscriptions/acknowledged", { _meta, notifications });
    listeners.add((method) => notify(method, { _meta }));
    return new Promise(() => {});
  },
};

const server = createServer(async (request, response) => {
  const { id, method, params } = await json(request).catch(() => ({}));
  const send = (message) =>
    response.write(`data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`);
  response.writeHead(200, { "content-type": "text/event-stream" });
  try {
    const handle = methods[method] ?? fail(-32601, "No such method");
    const result = await handle(params, (method, params) => send({ method, params }), id);
    send({ id, result: { resultType: "complete", ...result } });
  } catch ({ code = -32603, message, data }) {
    send({ id, error: { code, message, data } });
  }
  response.end();
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
