//! The tool's description, and its arguments.

use serde::Deserialize;
use serde_json::{Map, json};
use tollgate_tool::{Arguments, Tool, ToolSpec};

/// The tool's name in the `computer` capability.
pub const NAME: &str = "sub_agent";

const DESCRIPTION: &str = "Hand a task of many steps to a coding agent, which works on its own in \
    your sandbox and returns a summary. It sees your files but not this conversation, so give it \
    all that it needs, and say what to report. It is slow and its model's tokens cost money: use \
    bash_tool for what a few commands can do.";

pub fn tool() -> Tool {
    let text = |description: &str| json!({"type": ["string", "null"], "description": description});
    let input_schema = json!({
        "type": "object",
        "properties": {
            "prompt": text("The task, in full. Required."),
            "task": text("Another name for prompt."),
            "model": text("A model's name, or an alias such as sonnet or opus."),
            "max_turns": {
                "type": ["integer", "null"],
                "minimum": 1,
                "maximum": 10_000,
                "description": "How many times it may ask its model. Usually 25 when left out.",
            },
            "working_directory": text("The folder to work in. /home/assistant when left out."),
            "resume_session_id": text("Continues the conversation whose result gave this id."),
            "description": text("Why you are making this call, in a few words for the user."),
        },
    });
    let description = Some(DESCRIPTION.into());
    let spec = ToolSpec { name: NAME.into(), description, input_schema, rest: Map::new() };
    Tool { needs_workspace: true, streams: true, ..Tool::new(spec) }
}

pub(crate) struct Task {
    pub prompt: String,
    pub model: Option<String>,
    pub max_turns: Option<u32>,
    pub working_directory: Option<String>,
    pub session_id: Option<String>,
}

#[derive(Deserialize)]
struct Given {
    prompt: Option<String>,
    task: Option<String>,
    model: Option<String>,
    /// JSON Schema takes `3.0` for an integer.
    max_turns: Option<f64>,
    working_directory: Option<String>,
    resume_session_id: Option<String>,
}

impl Task {
    pub fn read(arguments: &Arguments) -> Result<Self, String> {
        let given: Given =
            arguments.read().map_err(|error| format!("Invalid arguments: {error}"))?;
        // Models often fill an argument that they do not need with an empty string.
        let filled = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        Ok(Self {
            prompt: filled(given.prompt).or(filled(given.task)).ok_or("Give the task as prompt")?,
            model: filled(given.model),
            max_turns: given.max_turns.map(|turns| turns as u32),
            working_directory: filled(given.working_directory),
            session_id: filled(given.resume_session_id),
        })
    }
}
