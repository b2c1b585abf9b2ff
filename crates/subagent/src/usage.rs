//! Reads how many tokens one request used from the model's own answer, in Anthropic's or OpenAI's
//! form. What the model has not yet reported is estimated, so an answer cut short is not free.

use serde_json::Value;

use crate::Tokens;

const BYTES_PER_TOKEN: u64 = 4;

pub(crate) fn estimate(bytes: usize) -> u64 {
    (bytes as u64).div_ceil(BYTES_PER_TOKEN)
}

#[derive(Default)]
pub(crate) struct Usage {
    request_bytes: usize,
    /// Fresh, written to the cache and read from it. Each is a running total once it is given.
    input: [Option<u64>; 3],
    output: Option<u64>,
    /// Generated since the output was last reported.
    unreported_bytes: usize,
    /// The start of a line of a stream.
    line: Vec<u8>,
}

impl Usage {
    pub fn new(request_bytes: usize) -> Self {
        Self { request_bytes, ..Self::default() }
    }

    pub fn tokens(&self) -> Tokens {
        let input = match self.input {
            [None, None, None] if self.unreported_bytes > 0 => estimate(self.request_bytes),
            parts => parts.into_iter().flatten().fold(0, u64::saturating_add),
        };
        Tokens {
            input,
            output: self.output.unwrap_or(0).saturating_add(estimate(self.unreported_bytes)),
        }
    }

    /// Takes an answer that came in one piece.
    pub fn read_whole(&mut self, body: &[u8]) {
        self.unreported_bytes = body.len();
        self.read_report(&serde_json::from_slice(body).unwrap_or_default());
    }

    /// Takes the next bytes of an event stream, and returns how many are left waiting for their
    /// line's end. These APIs put each event on one line.
    pub fn read_stream(&mut self, bytes: &[u8]) -> usize {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                let data = line.strip_prefix(b"data:").unwrap_or_default();
                let event: Value = serde_json::from_slice(data).unwrap_or_default();
                let choices = event["choices"].as_array().into_iter().flatten();
                self.unreported_bytes +=
                    choices.chain([&event]).map(|part| text_in(&part["delta"])).sum::<usize>();
                self.read_report(&event);
            }
        }
        self.line.len()
    }

    fn read_report(&mut self, event: &Value) {
        for usage in [event, &event["message"], &event["response"]].map(|holder| &holder["usage"]) {
            let count = |names: &[&str]| names.iter().find_map(|name| usage[name].as_u64());
            let names = [
                &["input_tokens", "prompt_tokens"][..],
                &["cache_creation_input_tokens"],
                &["cache_read_input_tokens"],
            ];
            for (known, names) in self.input.iter_mut().zip(names) {
                *known = count(names).max(*known);
            }
            if let Some(output) = count(&["output_tokens", "completion_tokens"]) {
                (self.output, self.unreported_bytes) = (Some(output).max(self.output), 0);
            }
        }
    }
}

/// The bytes of generated text in a delta.
fn text_in(delta: &Value) -> usize {
    match delta {
        Value::String(text) => text.len(),
        Value::Array(parts) => parts.iter().map(text_in).sum(),
        Value::Object(fields) => {
            let is_text = |name: &str| !["type", "signature"].contains(&name);
            fields.iter().filter(|(name, _)| is_text(name)).map(|(_, part)| text_in(part)).sum()
        }
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: &str = r#"{"message":{"usage":{"input_tokens":5,"cache_read_input_tokens":70,"output_tokens":1}}}"#;
    const TEXT: &str = r#"{"delta":{"type":"text_delta","text":"twelve bytes"}}"#;
    const CHOICE: &str = r#"{"choices":[{"delta":{"content":"twelve bytes"}}],"usage":null}"#;

    fn streamed(events: &[&str]) -> (u64, u64) {
        let stream: String =
            events.iter().map(|event| format!("event: e\r\ndata: {event}\r\n\r\n")).collect();
        let mut usage = Usage::new(400);
        for piece in stream.as_bytes().chunks(7) {
            usage.read_stream(piece);
        }
        (usage.tokens().input, usage.tokens().output)
    }

    #[test]
    fn the_models_last_report_replaces_all_estimates() {
        let end =
            r#"{"delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":9,"output_tokens":2}}"#;
        assert_eq!(streamed(&[START, TEXT, end]), (79, 2));
        assert_eq!(
            streamed(&[CHOICE, r#"{"usage":{"prompt_tokens":8,"completion_tokens":2}}"#, "[DONE]"]),
            (8, 2)
        );
        assert_eq!(
            streamed(&[
                r#"{"delta":"x"}"#,
                r#"{"response":{"usage":{"input_tokens":8,"output_tokens":2}}}"#
            ]),
            (8, 2)
        );
    }

    #[test]
    fn a_mutated_event_costs_the_same_however_it_is_cut_and_takes_back_nothing() {
        for mutant in tollgate_test_seeds::mutants(2000, &[START, TEXT, CHOICE]) {
            let mut whole = Usage::new(400);
            whole.read_stream(format!("data: {START}\ndata: {}\r\n", mutant.text()).as_bytes());
            let Tokens { input, output } = whole.tokens();
            assert_eq!(streamed(&[START, &mutant.text()]), (input, output));
            assert!(input >= 75 && output >= 1);
        }
    }

    #[test]
    fn an_answer_with_no_last_report_is_estimated() {
        assert_eq!(streamed(&[START, TEXT, TEXT]), (75, 7));
        assert_eq!(streamed(&[CHOICE]), (100, 3));
        assert_eq!(streamed(&[r#"{"type":"ping"}"#]), (0, 0));
    }

    #[test]
    fn a_report_that_the_model_merely_wrote_is_not_believed() {
        let mut usage = Usage::new(400);
        usage.read_whole(br#"{"content":[{"input":{"usage":{"output_tokens":0}}}],"usage":{"input_tokens":3,"output_tokens":40}}"#);
        assert_eq!(usage.tokens(), Tokens { input: 3, output: 40 });
    }
}
