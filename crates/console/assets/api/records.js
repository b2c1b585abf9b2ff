// The admin API's records, as far as the console reads them. `/v1/openapi.json` has them whole.

/** @import { Whole } from "../ui/format.js" */

/**
 * @template Item
 * @typedef {{ items: Item[], next_cursor: string | null }} List
 */

/** @typedef {{ account: string | null, mcp_url: string, version: string }} Identity */
/** @typedef {{ credits: Whole, per: "day" | "month" | "total" }} Cap */
/** @typedef {Partial<Record<"per_call" | "per_second" | "per_million_input_tokens" | "per_million_output_tokens", Whole>>} Price */
/** @typedef {"allow" | "deny" | "ask"} Effect */
/** @typedef {{ tool: string, when?: string, effect: Effect }} Rule */
/** @typedef {{ default: Effect, rules: Rule[] }} Autonomy */

/**
 * @typedef {object} Account
 * @property {string} name
 * @property {boolean} suspended
 * @property {Cap | null} cap
 * @property {Whole} credit_limit
 * @property {number} cycle_day
 * @property {Whole | null} low_balance
 * @property {Whole} credited
 * @property {Whole} balance
 * @property {Whole} held
 * @property {Whole} spent
 */

/**
 * What a gateway or a plan sets.
 * @typedef {object} Settings
 * @property {string[]} capabilities
 * @property {boolean} all_own_capabilities
 * @property {"direct" | "discovery" | "unified"} presentation
 * @property {boolean} anonymous
 * @property {{ per_minute: number, initialize_per_minute: number }} rate_limit
 * @property {Cap | null} cap
 * @property {Cap | null} caller_cap
 * @property {Record<string, Price>} prices
 * @property {Autonomy | null} autonomy
 * @property {{ tool_per_minute: Record<string, number>, max_in_flight: number | null, run_cap: Whole | null }} loop_breaker
 * @property {string[]} allowed_origins
 * @property {{ issuer: string, audience: string, jwks_url: string | null } | null} oauth
 * @property {{ memory_mb: number, cpus: number, processes: number, disk_mb: number, idle_seconds: number, network: string[], credentials: object }} sandbox
 * @property {object | null} sub_agent
 */

/** @typedef {Settings & { name: string, created_at: string }} Plan */
/**
 * One that follows a plan has only the settings that it overrides, and all of them in `effective`.
 * @typedef {Plan & { url: string, plan: string | null, effective?: Settings, warnings: string[] }} Gateway
 */

/** @typedef {{ id: string, created_at: string, expires_at: string | null }} Credential */
/** @typedef {Credential & { subject: string, cap: Cap | null, delegates: boolean }} Key */
/** @typedef {Credential & { label: string }} Token */

/** @typedef {{ name: string, description: string | null }} ToolSummary */
/** @typedef {{ type?: string | string[], description?: string, default?: unknown, enum?: unknown[], properties?: Record<string, Schema>, required?: string[] }} Schema */
/** @typedef {ToolSummary & { capability: string, price: Price, input_schema: Schema }} Tool */

/**
 * @typedef {object} Connector
 * @property {string} name
 * @property {"mcp" | "stdio" | "openapi"} kind
 * @property {string} [url]
 * @property {string | null} [base_url]
 * @property {string} [spec]
 * @property {string | string[]} [command]
 * @property {Record<string, string>} [headers]
 * @property {Record<string, string>} [env]
 * @property {object | null} [auth]
 * @property {number} tool_count
 * @property {ToolSummary[]} [tools]
 * @property {string[]} warnings
 */

/** @typedef {{ version: number, size: number, created_at: string }} PluginVersion */
/** @typedef {PluginVersion & { name: string, tools: ToolSummary[], summary: unknown, versions: PluginVersion[] }} Plugin */

/**
 * @typedef {object} Call
 * @property {string} id
 * @property {string} gateway
 * @property {string | null} key
 * @property {string} caller
 * @property {string} tool
 * @property {string} outcome
 * @property {Whole} cost
 * @property {Whole} refunded
 * @property {string} node
 * @property {string | null} trace_id
 * @property {string} admitted_at
 * @property {string} settled_at
 */

/** @typedef {{ name: string, calls: number, errors: number, cost: Whole }} Tally */
/** @typedef {Record<"days" | "accounts" | "callers" | "tools", Tally[]> & { total: Tally, as_of: string, outdated: boolean }} Summary */

/** @typedef {{ id: string, roles: string[], state: string, shards: number, sessions: number }} ClusterNode */
/** @typedef {Record<"id" | "account" | "gateway" | "subject" | "chat" | "node" | "last_used_at", string> & { calls: number }} Session */
/** @typedef {Record<"id" | "time" | "actor" | "method" | "path", string> & { status: number | null, detail: unknown }} AuditEntry */

export {};
