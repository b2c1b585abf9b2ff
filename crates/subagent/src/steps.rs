//! What an agent prints: passed on step by step, and summed up in the result.
//! Claude Code prints a JSON event on each line. Any other line is taken as plain text.

use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tollgate_sandbox::{Ending, Exit};
use tollgate_tool::{Listener, Notice, Reply};

use crate::Tokens;

/// A longer line, which can only be a tool's result, is skipped.
const MAX_LINE_BYTES: u64 = 4 << 20;
/// After this much, a stream is closed on the agent.
const MAX_STREAM_BYTES: u64 = 1 << 30;
/// How much of the end of its answer, and of its complaints, the result has.
const ANSWER_BYTES: usize = 60_000;
const COMPLAINT_BYTES: usize = 4000;
/// How much of a tool's input or an id is shown.
const GLIMPSE_BYTES: usize = 300;

#[derive(Default)]
pub(crate) struct Steps {
    story: Story,
    complaints: String,
}

#[derive(Default)]
struct Story {
    answer: String,
    session_id: Option<String>,
    turns: Option<u64>,
    /// The agent's own account of why it failed.
    failure: Option<String>,
}

impl Steps {
    pub async fn hear(
        &mut self,
        stdout: Option<impl AsyncRead + Unpin>,
        stderr: Option<impl AsyncRead + Unpin>,
        listener: &dyn Listener,
    ) {
        let tell = |line: &str| {
            let step = self.story.take(line);
            if !step.is_empty() {
                listener.notify(Notice::Output(step));
            }
        };
        let complain = |line: &str| keep_end(&mut self.complaints, line, COMPLAINT_BYTES);
        tokio::join!(each_line(stdout, tell), each_line(stderr, complain));
    }

    pub fn conclude(self, exit: Exit, time_limit: Duration, tokens: Tokens) -> Reply {
        let Story { answer, session_id, turns, failure } = self.story;
        let is_error = failure.is_some() || exit.ending != Ending::Code(0);
        let complaints = if is_error && failure.is_none() { &*self.complaints } else { "" };
        let ending = match exit.ending {
            Ending::TimedOut => {
                Some(format!("Sub-agent timed out after {} seconds", time_limit.as_secs()))
            }
            Ending::Signal(signal) => Some(format!("Killed by signal {signal}")),
            Ending::Code(code @ 1..) if failure.is_none() => Some(format!("Exit code: {code}")),
            _ => None,
        };
        let turns = turns.map_or(String::new(), |turns| format!("{turns} turns, "));
        let remarks = [
            failure,
            exit.limit.map(|limit| limit.to_string()),
            ending,
            Some(format!("{turns}{} input and {} output tokens", tokens.input, tokens.output)),
            session_id.map(|id| format!("To continue, pass resume_session_id {id}")),
        ];
        let texts = [answer.trim(), complaints.trim()].into_iter().filter(|text| !text.is_empty());
        let remarks = remarks.into_iter().flatten().map(|remark| format!("[{remark}]"));
        let text = texts.map(str::to_owned).chain(remarks).collect::<Vec<_>>().join("\n");
        if is_error { Reply::error(&text) } else { Reply::text(&text) }
    }
}

impl Story {
    /// Returns what the caller should see of one line.
    fn take(&mut self, line: &str) -> String {
        let event: Value = serde_json::from_str(line).unwrap_or_default();
        let (Some(kind), Some(session_id)) = (event["type"].as_str(), event["session_id"].as_str())
        else {
            keep_end(&mut self.answer, line, ANSWER_BYTES);
            return line.into();
        };
        self.session_id = Some(glimpse(session_id).into());
        match kind {
            "assistant" => {
                let blocks = event["message"]["content"].as_array().into_iter().flatten();
                blocks.filter_map(|block| self.step(block)).collect()
            }
            "system" if event["subtype"] == "api_retry" => {
                format!(
                    "The model gave status {}, and is asked again\n",
                    glimpse(&event["error_status"].to_string())
                )
            }
            "result" => {
                self.finish(&event);
                String::new()
            }
            _ => String::new(),
        }
    }

    fn step(&mut self, block: &Value) -> Option<String> {
        if let Some(text) = block["text"].as_str() {
            self.say(text);
            return Some(format!("{text}\n"));
        }
        Some(format!(
            "{}: {}\n",
            glimpse(block["name"].as_str()?),
            glimpse(&block["input"].to_string())
        ))
    }

    /// Its latest words stand as its answer, should it get no further.
    fn say(&mut self, text: &str) {
        self.answer.clear();
        keep_end(&mut self.answer, text, ANSWER_BYTES);
    }

    fn finish(&mut self, result: &Value) {
        if let Some(text) = result["result"].as_str() {
            self.say(text);
        }
        self.turns = result["num_turns"].as_u64();
        if self.turns == Some(0) {
            self.session_id = None;
        }
        self.failure = match (result["subtype"].as_str(), result["errors"][0].as_str()) {
            (Some("error_max_turns"), _) => Some("It reached max_turns before it finished".into()),
            _ if result["is_error"] != true => None,
            (_, error) => Some(glimpse(error.unwrap_or("The sub-agent failed")).into()),
        };
    }
}

async fn each_line(stream: Option<impl AsyncRead + Unpin>, mut take: impl FnMut(&str)) {
    let Some(stream) = stream else { return };
    let (mut reader, mut line, mut is_skipping) =
        (BufReader::new(stream.take(MAX_STREAM_BYTES)), Vec::new(), false);
    while let Ok(read @ 1..) = (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await
    {
        let goes_on = read as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n");
        if !std::mem::replace(&mut is_skipping, goes_on) && !goes_on {
            take(&String::from_utf8_lossy(&line));
        }
        line.clear();
    }
}

fn glimpse(text: &str) -> &str {
    &text[..text.floor_char_boundary(GLIMPSE_BYTES)]
}

fn keep_end(kept: &mut String, more: &str, limit: usize) {
    const CUT: &str = "[Truncated]\n";
    *kept += more;
    // In large steps, so that many short lines cost no more than a few long ones.
    if kept.len() > limit {
        kept.replace_range(..kept.ceil_char_boundary(kept.len() - limit / 2), CUT);
    }
}
