//! `bash_tool`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tollgate_sandbox::{Ending, Error, Exit, Output, Result};
use tollgate_tool::{Notice, Reply};

use crate::registry::{BuiltIn, Context, MAX_TIMEOUT};
use crate::transcript::{Transcript, remark};

/// Run a command with bash in your Linux sandbox, and get its stdout and stderr together. Each call
/// is a fresh shell in /home/assistant with no input: files stay between calls, but variables and
/// `cd` do not. Background jobs (`command &`) keep running after the call; send their output to a
/// file to read it later. Put files for the user in /mnt/user-data/outputs; theirs are in
/// /mnt/user-data/uploads. Of long output, the first and last 15,000 characters are kept.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Bash {
    /// The command, or a script of any length.
    command: String,
    /// Seconds after which it is killed with all that it started. Usually 120 when left out.
    #[schemars(range(max = MAX_TIMEOUT), extend("exclusiveMinimum" = 0))]
    timeout: Option<f64>,
}

impl BuiltIn for Bash {
    const STREAMS: bool = true;

    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let timeout = context.timeout(self.timeout)?;
        let (mut transcript, mut has_gap) = (Transcript::default(), false);
        let on_output = |output: Output<'_>| match output {
            Output::Bytes(bytes) => {
                let text = transcript.push(bytes);
                if !text.is_empty() && !has_gap {
                    context.call.listener.notify(Notice::Output(text));
                }
            }
            Output::Skipped(bytes) => {
                transcript.skip(bytes);
                has_gap = true;
            }
        };
        let exit =
            context.sandbox.run(&self.command, timeout, &context.call.stop, on_output).await?;
        let mut text = transcript.finish();
        let reasons = reasons(exit, timeout, context)?;
        if exit.ending == Ending::Code(0) {
            return Ok(Reply::text(if text.is_empty() { "[No output]" } else { &text }));
        }
        for reason in reasons {
            remark(&mut text, reason);
        }
        if let Some(code) = exit_code(exit.ending) {
            remark(&mut text, format_args!("Exit code: {code}"));
        }
        Ok(Reply::error(&text))
    }
}

/// As a shell reports it.
pub(crate) fn exit_code(ending: Ending) -> Option<i32> {
    match ending {
        Ending::Code(code) => Some(code),
        Ending::Signal(signal) => Some(signal.saturating_add(128)),
        Ending::TimedOut | Ending::Stopped => None,
    }
}

/// What is known, beyond its exit code, of why a command ended.
pub(crate) fn reasons(exit: Exit, timeout: Duration, context: &Context<'_>) -> Result<Vec<String>> {
    let mut reasons = Vec::from_iter(exit.limit.map(|limit| limit.to_string()));
    match exit.ending {
        Ending::Stopped => return Err(Error::Stopped),
        Ending::TimedOut => {
            reasons.push(format!("Command timed out after {} seconds", timeout.as_secs_f64()))
        }
        Ending::Signal(signal) if reasons.is_empty() => {
            reasons.push(format!("Killed by signal {signal}"))
        }
        Ending::Signal(_) | Ending::Code(_) => {}
    }
    let refusals = context.settings.network_refusals.iter().flat_map(|take| take());
    reasons.extend(refusals.filter(|_| exit.ending != Ending::Code(0)));
    Ok(reasons)
}
