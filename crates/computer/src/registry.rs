//! The list of tools, and the way from a name to one of them.

use std::time::Duration;

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tollgate_model::CapabilityName;
use tollgate_sandbox::files::Operation;
use tollgate_sandbox::{Error, Result, Sandbox};
use tollgate_tool::{Arguments, Call, Failure, Reply, Tool, ToolSpec};

use crate::{Settings, bash, edit, exec, file, lifecycle, view};

/// The longest timeout that a caller may ask for, in seconds.
pub(crate) const MAX_TIMEOUT: f64 = 86_400.0;

pub(crate) trait BuiltIn: DeserializeOwned + JsonSchema {
    const READ_ONLY: bool = false;
    const STREAMS: bool = false;

    /// [`Error::Refused`] becomes a result with `isError`.
    async fn run(self, context: &Context<'_>) -> Result<Reply>;
}

pub(crate) struct Context<'a> {
    pub sandbox: &'a Sandbox,
    pub call: &'a Call,
    pub settings: &'a Settings,
}

impl Context<'_> {
    pub async fn file<O: Operation>(&self, operation: O) -> Result<O::Output> {
        self.sandbox.file(operation, &self.call.stop).await
    }

    pub fn timeout(&self, seconds: Option<f64>) -> Result<Duration> {
        match seconds {
            None => Ok(self.settings.command_timeout),
            Some(seconds) if seconds > 0.0 && seconds <= MAX_TIMEOUT => {
                Ok(Duration::from_secs_f64(seconds))
            }
            Some(_) => {
                refuse(format!("timeout must be more than 0 and at most {MAX_TIMEOUT} seconds"))
            }
        }
    }
}

pub(crate) fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Refused(reason.into()))
}

macro_rules! capabilities {
    ($($capability:literal { $($name:literal => $tool:ty,)* })*) => {
        /// Every capability with its tools, whose names lack the capability's prefix.
        pub fn tools() -> Vec<(CapabilityName, Vec<Tool>)> {
            vec![$((
                $capability.parse().expect("a built-in capability has a valid name"),
                vec![$(describe::<$tool>($name)),*],
            )),*]
        }

        /// Runs one tool. The sandbox may have ended by the time that this returns.
        pub async fn run(
            sandbox: &Sandbox,
            capability: &str,
            tool: &str,
            arguments: &Arguments,
            call: &Call,
            settings: &Settings,
        ) -> Result<Reply, Failure> {
            let context = Context { sandbox, call, settings };
            match (capability, tool) {
                $($(($capability, $name) => invoke::<$tool>(arguments, &context).await,)*)*
                _ => Err(Failure::broke("unknown_tool", format!("{capability} has no tool {tool}"))),
            }
        }
    };
}

capabilities! {
    "computer" {
        "bash_tool" => bash::Bash,
        "view" => view::View,
        "create_file" => edit::CreateFile,
        "str_replace" => edit::StrReplace,
    }
    "file" {
        "read" => file::Read,
        "write" => file::Write,
        "list" => file::List,
        "search" => file::Search,
        "move" => file::Move,
        "delete" => file::Delete,
        "share" => file::Share,
    }
    "sandbox" {
        "exec" => exec::Exec,
        "status" => lifecycle::Status,
        "reset" => lifecycle::Reset,
        "snapshot" => lifecycle::Snapshot,
        "restore" => lifecycle::Restore,
    }
}

fn describe<T: BuiltIn>(name: &str) -> Tool {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    RecursiveTransform(unwrap_description).transform(&mut schema);
    let description = schema.remove("description").and_then(|text| text.as_str().map(String::from));
    let mut input_schema = schema.to_value();
    input_schema["properties"]["description"] = json!({
        "type": ["string", "null"],
        "description": "Why you are making this call, in a few words for the user.",
    });
    let rest = Map::from_iter([("annotations".into(), json!({"readOnlyHint": T::READ_ONLY}))]);
    let spec = ToolSpec { name: name.into(), description, input_schema, rest };
    Tool { spec, read_only: T::READ_ONLY, needs_workspace: true, streams: T::STREAMS }
}

/// A doc comment's line breaks mean nothing.
fn unwrap_description(schema: &mut Schema) {
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
}

async fn invoke<T: BuiltIn>(
    arguments: &Arguments,
    context: &Context<'_>,
) -> Result<Reply, Failure> {
    if context.call.stop.is_cancelled() {
        return Err(Failure::Stopped);
    } else if !context.sandbox.is_alive() {
        return Err(Error::Dead.into());
    }
    let tool: T = match arguments.read() {
        Ok(tool) => tool,
        Err(error) => return Ok(Reply::error(&format!("Invalid arguments: {error}"))),
    };
    context.call.start();
    match tool.run(context).await {
        Ok(reply) => Ok(reply),
        Err(Error::Refused(reason)) => Ok(Reply::error(&reason)),
        Err(error @ Error::Dead) if !T::READ_ONLY => Err(Failure::answer_lost(error)),
        Err(error) => Err(error.into()),
    }
}
