//! Showing a call as it runs, so that stdout gets its output once.

use std::io::{self, IsTerminal};

use anyhow::Result;
use serde_json::Value;

use crate::output::{self, Output, Reader, cell};

/// Its progress is its output, which its result repeats.
const STREAMS_ITS_RESULT: &str = "bash_tool";
/// How much of the stream's end must be found in a shortened result.
const OVERLAP_BYTES: usize = 4_096;

pub struct Screen {
    out: Output,
    /// What has been printed, where progress is output. A gateway streams a megabyte at most.
    printed: Option<String>,
}

impl Screen {
    pub fn new(tool: &str, out: Output) -> Self {
        Self { out, printed: (tool == STREAMS_ITS_RESULT && !out.json).then(String::new) }
    }

    pub fn progress(&mut self, text: &str) -> Result<Reader> {
        let Some(printed) = &mut self.printed else {
            output::note(text.trim_end());
            return Ok(Reader::Listening);
        };
        printed.push_str(text);
        output::pass_on(text)
    }

    pub fn finish(self, result: &Value) -> Result<()> {
        if self.out.json {
            return output::json(result);
        }
        let blocks = result["content"].as_array().into_iter().flatten();
        let text = blocks.map(text_of).collect::<Vec<_>>().join("\n");
        let printed = self.printed.unwrap_or_default();
        let rest = unprinted(&text, &printed).unwrap_or_else(|| {
            output::note("[The stream is not whole. The start and end of the output follow.]");
            &text
        });
        output::pass_on(rest)?;
        let last = if rest.is_empty() { &printed } else { rest };
        if !last.ends_with('\n') && io::stdout().is_terminal() {
            output::write("\n")?;
        }
        let call = &result["_meta"]["dev.tollgate/call"];
        output::note(format_args!("Call {} cost {}", cell(&call["id"]), cell(&call["cost"])));
        Ok(())
    }
}

fn text_of(block: &Value) -> String {
    match block["text"].as_str().or(block["resource"]["text"].as_str()) {
        Some(text) => text.into(),
        None => format!("[{}: add --json to get it]", cell(&block["type"])),
    }
}

/// What `result` has after the end of `printed`. `None` if they do not meet.
fn unprinted<'a>(result: &'a str, printed: &str) -> Option<&'a str> {
    let end = &printed[printed.floor_char_boundary(printed.len().saturating_sub(OVERLAP_BYTES))..];
    result.strip_prefix(printed).or_else(|| Some(result.rsplit_once(end)?.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_stream_lacked_is_left_to_print() {
        assert_eq!(unprinted("a\n", ""), Some("a\n"));
        assert_eq!(unprinted("a\na\n[Exit code: 1]", "a\n"), Some("a\n[Exit code: 1]"));
        let long: String = (0..20_000).map(|n| format!("{n}é\n")).collect();
        let result = format!("0é\n[cut]\n{}[Exit code: 1]", &long[long.find("18000").unwrap()..]);
        assert_eq!(unprinted(&result, &long), Some("[Exit code: 1]"));
        assert_eq!(unprinted(&result, &long[..long.find("9000").unwrap()]), None);
    }
}
