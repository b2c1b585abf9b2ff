//! Checks a message against the published JSON Schema of its MCP revision.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Once};

use jsonschema::Validator;
use parking_lot::Mutex;
use serde_json::{Value, json};

/// `asked` is the method of the request that the message came in reply to.
pub fn check(revision: &'static str, asked: Option<&str>, message: &Value) {
    // JSON-RPC gives a null id to the error for an unreadable message. The older schemas have no such case.
    if message.get("id") == Some(&Value::Null) {
        return;
    }
    validate(revision, "JSONRPCMessage", message);
    match (message.get("result"), message.get("method"), message.get("id")) {
        (Some(result), ..) if result["resultType"] == "input_required" => {
            validate(revision, "InputRequiredResult", result)
        }
        (Some(result), ..) => validate(revision, result_type(asked), result),
        (_, Some(_), None) => validate(revision, "ServerNotification", message),
        (_, Some(_), Some(_)) => validate(revision, "ServerRequest", message),
        _ => {}
    }
}

fn result_type(method: Option<&str>) -> &'static str {
    match method.unwrap_or_default() {
        "initialize" => "InitializeResult",
        "server/discover" => "DiscoverResult",
        "tools/list" => "ListToolsResult",
        "tools/call" => "CallToolResult",
        "resources/list" => "ListResourcesResult",
        "resources/templates/list" => "ListResourceTemplatesResult",
        "resources/read" => "ReadResourceResult",
        "prompts/list" => "ListPromptsResult",
        "prompts/get" => "GetPromptResult",
        "completion/complete" => "CompleteResult",
        "subscriptions/listen" => "SubscriptionsListenResult",
        _ => "Result",
    }
}

fn validate(revision: &'static str, name: &'static str, value: &Value) {
    type Validators = HashMap<(&'static str, &'static str), Option<Arc<Validator>>>;
    static VALIDATORS: LazyLock<Mutex<Validators>> = LazyLock::new(Mutex::default);
    let validator = VALIDATORS
        .lock()
        .entry((revision, name))
        .or_insert_with(|| compile(revision, name))
        .clone();
    if let Some(Err(error)) = validator.as_ref().map(|validator| validator.validate(value)) {
        panic!("not a {name} of {revision}: {error}\n{value}");
    }
}

fn compile(revision: &str, name: &str) -> Option<Arc<Validator>> {
    let folder = super::repository().join("../shared/data/mcp-schema");
    if !folder.exists() {
        static SAID: Once = Once::new();
        SAID.call_once(|| {
            eprintln!(
                "skipped: messages are not checked against MCP's schemas, as {} is absent",
                folder.display()
            )
        });
        return None;
    }
    let mut schema: Value =
        serde_json::from_slice(&std::fs::read(folder.join(format!("{revision}.json"))).unwrap())
            .unwrap();
    let definitions = if schema.get("$defs").is_some() { "$defs" } else { "definitions" };
    schema["$ref"] = json!(format!("#/{definitions}/{name}"));
    Some(Arc::new(jsonschema::validator_for(&schema).unwrap()))
}
