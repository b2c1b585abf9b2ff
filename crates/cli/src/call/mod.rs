//! Trying a tool as a caller would: through the gateway, checked and charged, with a key that
//! lasts as long as the call.

mod mcp;
mod screen;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use reqwest::Method;
use serde_json::{Map, Value, json};
use tollgate_model::Caller;

use self::mcp::Endpoint;
use self::screen::Screen;
use crate::api::Api;
use crate::connect::endpoint;
use crate::input::Assignment;
use crate::manage::InGateway;
use crate::output::{self, Column, Output, cell};

/// If this process is killed before it revokes its key, the key is soon of no use.
const KEY_LIFETIME: Duration = Duration::from_secs(3_600);
const TOOL_COLUMNS: &[Column] = &[("TOOL", "/name"), ("ARGUMENTS", "/arguments")];

#[derive(Args)]
pub struct Call {
    /// The tool's name; without one, the tools are listed
    tool: Option<String>,
    /// NAME=VALUE for each argument, or one JSON object
    #[arg(value_name = "ARGUMENT")]
    arguments: Vec<String>,
    /// Whom to call as
    #[arg(long, default_value = "cli")]
    subject: Caller,
    /// The chat whose workspace to use
    #[arg(long, value_name = "ID")]
    chat: Option<String>,
    #[command(flatten)]
    gateway: InGateway,
}

impl Call {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let gateway = self.gateway.find(api).await?;
        let (url, keys) = (endpoint(&gateway).await?, gateway.at("keys"));
        let interruption = output::interruption()?;
        let expiry = jiff::Timestamp::now() + KEY_LIFETIME;
        let settings = json!({"subject": self.subject, "expires_at": expiry});
        let key = keys.write(Method::POST, &settings).await?;

        let work = async {
            let mcp = Endpoint::new(url, &cell(&key["key"]), self.chat.as_deref())?;
            let outcome = tokio::select! {
                outcome = self.ask(&mcp, out) => outcome,
                interrupted = interruption => Err(interrupted.into()),
            };
            mcp.cancel().await;
            outcome
        };
        let outcome = work.await;
        let id = cell(&key["id"]);
        let revoked = keys.at(&id).delete().await;
        if let (Err(_), Err(error)) = (&outcome, &revoked) {
            output::note(format_args!("warning: the key {id} was not revoked: {error}"));
        }
        outcome.and(revoked.with_context(|| format!("the key {id} was not revoked")))
    }

    async fn ask(&self, mcp: &Endpoint, out: Output) -> Result<()> {
        let mut tools = mcp.tools().await?;
        let Some(name) = &self.tool else {
            for tool in tools.iter_mut().filter(|_| !out.json) {
                let properties = tool["inputSchema"]["properties"].as_object();
                tool["arguments"] = properties.into_iter().flat_map(Map::keys).cloned().collect();
            }
            return out.table(tools, TOOL_COLUMNS);
        };
        let Some(tool) = tools.iter().find(|tool| tool["name"] == *name) else {
            bail!("this gateway has no tool named {name}; `tollgate call` lists its tools");
        };
        let arguments = arguments(&self.arguments, &tool["inputSchema"])?;
        let mut screen = Screen::new(name, out);
        let result = mcp.call(name, arguments, |progress| screen.progress(progress)).await?;
        // Without a result, the output's reader has gone.
        let Some(result) = result else { return Ok(()) };
        screen.finish(&result)?;
        ensure!(result["isError"] != true, "{name} reported a failure");
        if name == "file_share" {
            output::note(format_args!(
                "warning: a link ends with its key, and this call's key ends now. For one that \
                 opens, call with a key from `tollgate keys create --subject {}`",
                self.subject
            ));
        }
        Ok(())
    }
}

/// The schema says whether `true` or `007` is text.
fn arguments(words: &[String], schema: &Value) -> Result<Value> {
    if let [object] = words
        && object.trim_start().starts_with('{')
    {
        return serde_json::from_str(object).context("the arguments are not valid JSON");
    }
    let argument = |word: &String| {
        let given: Assignment = word.parse().map_err(|why| anyhow::anyhow!("{word}: {why}"))?;
        let is_text = takes_text(&schema["properties"][&given.field]);
        let value = if is_text { given.text.into() } else { given.value() };
        Ok((given.field, value))
    };
    words.iter().map(argument).collect::<Result<Map<_, _>>>().map(Value::from)
}

fn takes_text(schema: &Value) -> bool {
    let any =
        |list: &Value, test: fn(&Value) -> bool| list.as_array().into_iter().flatten().any(test);
    schema["type"] == "string"
        || any(&schema["type"], |kind| kind == "string")
        || any(&schema["anyOf"], takes_text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schema_decides_what_is_text() {
        let schema = json!({"properties": {
            "a": {"type": "string"}, "b": {"type": ["string", "null"]}, "c": {"type": "number"},
        }});
        let words = ["a=true", "b=1.10", "c=1.5", "d=[1]"].map(String::from);
        let expected = json!({"a": "true", "b": "1.10", "c": 1.5, "d": [1]});
        assert_eq!(arguments(&words, &schema).unwrap(), expected);
        assert_eq!(arguments(&[expected.to_string()], &schema).unwrap(), expected);
        assert!(arguments(&["ls".into()], &schema).is_err());
    }
}
