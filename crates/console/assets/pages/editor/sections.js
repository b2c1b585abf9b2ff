// The parts of the editor that are plain fields: prices, limits, the sandbox and access.

import { namedEntries } from "../../ui/entries.js";
import { cap, checkbox, group, integer, json, lines, text } from "../../ui/fields.js";
import { card, columns, stack } from "../../ui/panels.js";
import { PRICE_PARTS } from "../wording.js";

/** @import { Price, Settings } from "../../api/records.js" */
/** @import { Section } from "./editor.js" */

const required = { required: true };

/** @type {(settings: Settings) => Section} */
export const pricesSection = ({ prices }) => {
  const list = namedEntries({
    noun: "price",
    label: "Tools",
    values: prices,
    blank: /** @type {Price} */ ({}),
    fields: (price) =>
      PRICE_PARTS.map(([part, title]) => integer(title, price[part] || null, { placeholder: "0" })),
    join: (amounts) =>
      Object.fromEntries(PRICE_PARTS.map(([part], index) => [part, amounts[index] ?? 0])),
  });
  const about =
    "In credits. Tools are matched by a glob, such as github_*, and the most specific one wins.";
  return {
    node: card({ title: "Prices", about }, list.node),
    read: () => ({ prices: list.read() }),
  };
};

/** @type {(settings: Settings) => Section} */
export const limitsSection = (settings) => {
  const { rate_limit, loop_breaker } = settings;
  const rate = group({
    per_minute: integer("Calls a minute", rate_limit.per_minute, required),
    initialize_per_minute: integer(
      "Initializations a minute",
      rate_limit.initialize_per_minute,
      required,
    ),
  });
  const caps = group({
    cap: cap("The whole gateway", settings.cap),
    caller_cap: cap("Each caller", settings.caller_cap),
  });
  const breaker = group({
    max_in_flight: integer("Calls at once, for each caller", loop_breaker.max_in_flight, {
      placeholder: "No limit",
    }),
    run_cap: integer("Credits for one run", loop_breaker.run_cap, { placeholder: "No cap" }),
  });
  const tools = namedEntries({
    noun: "tool limit",
    label: "Tools",
    values: loop_breaker.tool_per_minute,
    blank: 60,
    fields: (limit) => [integer("Calls a minute to each", limit, required)],
  });
  return {
    node: stack(
      columns(
        card({ title: "Rate limit", about: "For each caller." }, stack(rate.node)),
        card({ title: "Spending caps", about: "In credits." }, stack(caps.node)),
      ),
      card(
        { title: "Loop breaker", about: "Stops an agent that is going round in circles." },
        stack(breaker.node, tools.node),
      ),
    ),
    read: () => ({
      rate_limit: rate.read(),
      ...caps.read(),
      loop_breaker: { ...breaker.read(), tool_per_minute: tools.read() },
    }),
  };
};

/** @type {(settings: Settings) => Section} */
export const sandboxSection = ({ sandbox, sub_agent }) => {
  const cpus = text("CPUs", `${sandbox.cpus}`, {
    type: "number",
    step: "any",
    min: 0,
    required: true,
  });
  const size = group({
    memory_mb: integer("Memory, MB", sandbox.memory_mb, required),
    cpus: { node: cpus.node, read: () => Number(cpus.read()) },
    processes: integer("Processes", sandbox.processes, required),
    disk_mb: integer("Disk, MB", sandbox.disk_mb, required),
    idle_seconds: integer("Stops after idle seconds", sandbox.idle_seconds, required),
  });
  const network = group({
    network: lines("Hosts it may reach", sandbox.network, {
      hint: "One glob a line. * is every public host.",
    }),
    credentials: json("Headers added on the way out", sandbox.credentials, {
      hint: 'As {"host": {"Header": "value"}}. They never enter the sandbox.',
    }),
  });
  const agent = json("Model settings", sub_agent ?? undefined, {
    placeholder: '{"credential": "…", "model": "…", "max_turns": 25}',
    hint: "A secret that is left masked is kept.",
  });
  return {
    node: stack(
      card({ title: "Size", about: "Of each session's sandbox." }, stack(size.node)),
      card({ title: "Network" }, stack(network.node)),
      card({ title: "Sub-agent" }, stack(agent.node)),
    ),
    read: () => ({
      sandbox: { ...sandbox, ...size.read(), ...network.read() },
      sub_agent: agent.read() ?? null,
    }),
  };
};

/** @type {(settings: Settings) => Section} */
export const accessSection = ({ anonymous, allowed_origins, oauth }) => {
  const open = group(
    {
      anonymous: checkbox("Serve anonymous callers", anonymous, {
        hint: "Anyone who can reach the endpoint then spends the account's credits.",
      }),
      allowed_origins: lines("Web origins that may call", allowed_origins, {
        placeholder: "https://app.example.com",
        hint: "One a line.",
      }),
    },
    "stack",
  );
  const issuer = group(
    {
      issuer: text("Issuer", oauth?.issuer),
      audience: text("Audience", oauth?.audience),
      jwks_url: text("JWKS URL", oauth?.jwks_url, {
        type: "url",
        hint: "Found through the issuer when left empty.",
      }),
    },
    "stack",
  );
  function readOAuth() {
    const given = issuer.read();
    return Object.values(given).some(Boolean)
      ? { ...given, jwks_url: given.jwks_url || null }
      : null;
  }
  return {
    node: columns(
      card({ title: "Callers" }, open.node),
      card(
        { title: "OAuth", about: "Takes this issuer's access tokens as well as keys." },
        issuer.node,
      ),
    ),
    read: () => ({ ...open.read(), oauth: readOAuth() }),
  };
};
