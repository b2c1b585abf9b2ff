//! One function's parameters and result, as a tool's arguments and reply.

use bytesize::ByteSize;
use serde_json::{Map, Value, json};
use tollgate_tool::{Arguments, Failure, MAX_REPLY_BYTES, Reply};
use wasmtime::component::Val;
use wasmtime::component::types::ComponentFunc;

use super::shape::{Kind, Member, Shape, Shaper};
use super::{schema, value};

/// Structured content must be an object, so any result but a record goes under this key.
const RESULT_KEY: &str = "result";

pub(crate) struct Signature {
    parameters: Vec<Member<Shape>>,
    result: Option<Shape>,
}

impl Signature {
    pub(super) fn new(function: &ComponentFunc, shaper: &mut Shaper<'_>) -> Result<Self, String> {
        let mut parameters = Vec::new();
        for (name, ty) in function.params() {
            let holds =
                shaper.shape(&ty, 0).map_err(|why| format!("its parameter {name} {why}"))?;
            parameters.push(Member { name: name.into(), docs: None, holds });
        }
        let result = function.results().next().map(|ty| shaper.shape(&ty, 0)).transpose();
        Ok(Self { parameters, result: result.map_err(|why| format!("its result {why}"))? })
    }

    pub(super) fn input_schema(&self) -> Value {
        schema::record(&self.parameters)
    }

    pub(super) fn output_schema(&self) -> Option<Value> {
        let success = self.success()?;
        let schema = schema::of(success);
        Some(if self.gives_record() { schema } else { schema::only(RESULT_KEY, schema) })
    }

    pub(crate) fn arguments(&self, arguments: &Arguments) -> Result<Vec<Val>, Failure> {
        value::read_fields(&self.parameters, arguments.value())
            .collect::<Result<_, _>>()
            .map_err(|fault| Failure::broke("invalid_arguments", format!("The argument {fault}")))
    }

    pub(crate) fn has_result(&self) -> bool {
        self.result.is_some()
    }

    pub(crate) fn reply(&self, result: Option<Val>) -> Result<Reply, Failure> {
        let (value, failed) = match result {
            Some(Val::Result(Ok(value))) => (value.map(|value| *value), false),
            Some(Val::Result(Err(error))) => (error.map(|error| *error), true),
            other => (other, false),
        };
        let json = match value.map(value::write).transpose() {
            Ok(Some(json)) => json,
            Ok(None) if failed => return Ok(Reply::error("The tool reported an error")),
            Ok(None) => return Ok(Reply::text("[No output]")),
            Err(odd) => {
                return Ok(Reply::error(&format!(
                    "The result holds {odd}, which JSON cannot carry"
                )));
            }
        };
        // The reply holds the result twice: as text, and as structured content.
        let text = json.as_str().map_or_else(|| json.to_string(), str::to_owned);
        within_limit(2 * text.len())?;
        let reply = if failed {
            Reply::error(&text)
        } else {
            let structured = if self.gives_record() {
                json
            } else {
                Map::from_iter([(RESULT_KEY.into(), json)]).into()
            };
            let mut block = json!({"type": "text"});
            block["text"] = text.into();
            Reply::blocks(&[block], Some(&structured), false)
        };
        within_limit(reply.members.len()).map(|()| reply)
    }

    /// What the function gives when it succeeds.
    fn success(&self) -> Option<&Shape> {
        match self.result.as_ref()? {
            Shape { kind: Kind::Result { ok, .. }, .. } => ok.as_deref(),
            other => Some(other),
        }
    }

    fn gives_record(&self) -> bool {
        self.success().is_some_and(|shape| matches!(shape.kind, Kind::Record(_)))
    }
}

fn within_limit(reply_bytes: usize) -> Result<(), Failure> {
    if reply_bytes > MAX_REPLY_BYTES {
        let limit = ByteSize(MAX_REPLY_BYTES as u64 / 2);
        let message = format!("The plugin's result is over the limit of {limit}");
        return Err(Failure::broke("result_too_large", message));
    }
    Ok(())
}
