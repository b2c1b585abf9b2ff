//! Each client's own way of being told an endpoint and a key.

use clap::ValueEnum;
use serde_json::{Value, json};
use url::Url;

/// How long Open WebUI's users already wait for a tool, and ample for any command.
const TOOL_TIMEOUT_SECONDS: u32 = 660;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Client {
    #[value(alias = "claude")]
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(alias = "vs-code")]
    Vscode,
    Codex,
    #[value(alias = "openwebui")]
    OpenWebui,
    Python,
    Typescript,
    Curl,
    Json,
}

impl Client {
    pub fn name(self) -> String {
        self.to_possible_value().expect("no client is hidden").get_name().into()
    }

    pub fn guidance(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Run this command. `claude mcp list` then shows the server.",
            Self::ClaudeDesktop => {
                "Merge this into claude_desktop_config.json (Settings > Developer > Edit Config), \
                 and restart Claude. That file takes only local servers, so Node.js runs a bridge."
            }
            Self::Cursor => "Merge this into ~/.cursor/mcp.json.",
            Self::Vscode => "Merge this into the file that `MCP: Open User Configuration` opens.",
            Self::Codex => "Add this to ~/.codex/config.toml.",
            Self::OpenWebui => {
                "Start Open WebUI with this as TOOL_SERVER_CONNECTIONS, or enter its url and key \
                 as an MCP server in the admin settings. Set ENABLE_FORWARD_USER_INFO_HEADERS=true, \
                 or all users and chats share one workspace."
            }
            Self::Python => "Save this as client.py, and run it after `pip install 'mcp>=2'`.",
            Self::Typescript => {
                "Save this as client.mts (or .mjs), and run it after \
                 `npm install @modelcontextprotocol/client`."
            }
            Self::Curl => "Run this command to list the gateway's tools.",
            Self::Json => "Most clients take this form. The transport is Streamable HTTP.",
        }
    }

    /// `name` is what the client will call the server. It needs no quoting.
    pub fn configuration(self, name: &str, url: &Url, key: &str) -> String {
        let bearer = format!("Bearer {key}");
        let headers = json!({"Authorization": bearer});
        let header = format!("Authorization: {bearer}");
        let (header, address) = (shell_word(&header), shell_word(url.as_str()));
        // A JSON string is also one in TOML, Python and JavaScript.
        let (url_text, bearer_text) = (json!(url), json!(bearer));
        let remote = json!({"type": "http", "url": url, "headers": headers});
        match self {
            // `--header` takes every word that follows, so it comes last.
            Self::ClaudeCode => format!(
                "claude mcp add --transport http --scope user {name} {address} --header {header}"
            ),
            Self::ClaudeDesktop => pretty(json!({"mcpServers": {name: bridge(url, &bearer)}})),
            Self::Cursor => pretty(json!({"mcpServers": {name: {"url": url, "headers": headers}}})),
            Self::Vscode => pretty(json!({"servers": {name: remote}})),
            Self::Json => pretty(json!({"mcpServers": {name: remote}})),
            Self::Codex => format!(
                "[mcp_servers.{name}]\nurl = {url_text}\n\
                 http_headers = {{ Authorization = {bearer_text} }}\n\
                 tool_timeout_sec = {TOOL_TIMEOUT_SECONDS}"
            ),
            Self::OpenWebui => pretty(json!([{
                "type": "mcp", "url": url, "path": "", "auth_type": "bearer", "key": key,
                "config": {"enable": true},
                "info": {"id": name, "name": name, "description": "Tools served by Tollgate"},
            }])),
            Self::Python => program(include_str!("client.py.txt"), &url_text, &bearer_text),
            Self::Typescript => program(include_str!("client.mts.txt"), &url_text, &bearer_text),
            Self::Curl => format!(
                "curl -sS {address} -H {header} -H 'Content-Type: application/json' \
                 -d '{{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/list\"}}'"
            ),
        }
    }
}

/// `mcp-remote` fills in the variable itself. On Windows, a space in an argument would split it.
fn bridge(url: &Url, bearer: &str) -> Value {
    let mut words = vec!["-y", "mcp-remote", url.as_str(), "--transport", "http-only"];
    words.extend(["--header", "Authorization:${AUTH_HEADER}"]);
    words.extend((url.scheme() == "http").then_some("--allow-http"));
    json!({"command": "npx", "args": words, "env": {"AUTH_HEADER": bearer}})
}

fn program(template: &str, url: &Value, bearer: &Value) -> String {
    template.trim_end().replace("$BEARER", &bearer.to_string()).replace("$URL", &url.to_string())
}

fn pretty(configuration: Value) -> String {
    format!("{configuration:#}")
}

fn shell_word(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}
