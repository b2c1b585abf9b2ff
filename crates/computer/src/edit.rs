//! `create_file` and `str_replace`.

use schemars::JsonSchema;
use serde::Deserialize;
use tollgate_sandbox::{Result, files};
use tollgate_tool::Reply;

use crate::registry::{BuiltIn, Context};

/// Create a text file in your sandbox, with any folders that it needs. A file that is already there
/// is replaced.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct CreateFile {
    /// A path in /home/assistant, /mnt/user-data/outputs or /tmp.
    path: String,
    /// The whole content, which is written exactly as given.
    file_text: String,
}

impl BuiltIn for CreateFile {
    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let done = format!("Successfully created {}", self.path);
        context
            .file(files::Write { path: self.path, data: self.file_text.into(), append: false })
            .await?;
        Ok(Reply::text(&done))
    }
}

/// Replace one piece of text in a file in your sandbox. The text must appear exactly once, so
/// include enough of the lines around it. Nothing else in the file changes.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct StrReplace {
    /// A path in /home/assistant, /mnt/user-data/outputs or /tmp.
    path: String,
    /// The exact text to replace, with its indentation and without line numbers.
    old_str: String,
    /// What to put in its place. Leave it out to delete the text.
    new_str: Option<String>,
}

impl BuiltIn for StrReplace {
    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let done = format!("Successfully replaced text in {}", self.path);
        let new = self.new_str.unwrap_or_default();
        context.file(files::Replace { path: self.path, old: self.old_str, new }).await?;
        Ok(Reply::text(&done))
    }
}
