//! A stream of output as text: decoded as it arrives, and kept only at its two ends.

use encoding_rs::{Decoder, UTF_8};

/// How many characters are kept from the start, and how many from the end.
const KEPT_CHARS: usize = 15_000;

pub(crate) struct Transcript {
    decoder: Decoder,
    head: String,
    head_chars: usize,
    /// Trimmed now and then, so it may be longer than what is kept.
    tail: String,
    /// The length of the whole stream.
    bytes: u64,
    is_cut: bool,
}

impl Default for Transcript {
    fn default() -> Self {
        let decoder = UTF_8.new_decoder_without_bom_handling();
        Self {
            decoder,
            head: String::new(),
            head_chars: 0,
            tail: String::new(),
            bytes: 0,
            is_cut: false,
        }
    }
}

impl Transcript {
    /// Returns the text that `bytes` complete. A character that they leave unfinished waits.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.bytes = self.bytes.saturating_add(bytes.len() as u64);
        self.decode(bytes, false)
    }

    /// Notes a gap in the stream.
    pub fn skip(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
        self.is_cut = true;
    }

    pub fn finish(mut self) -> String {
        self.decode(&[], true);
        self.trim_tail();
        let Self { head, tail, bytes, is_cut, .. } = self;
        if !is_cut {
            return head + &tail;
        }
        let omitted = bytes.saturating_sub((head.len() + tail.len()) as u64);
        format!("{head}\n[Output truncated: {omitted} bytes omitted]\n{tail}")
    }

    fn decode(&mut self, bytes: &[u8], last: bool) -> String {
        let mut text =
            String::with_capacity(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
        let _ = self.decoder.decode_to_string(bytes, &mut text, last);
        let room = KEPT_CHARS - self.head_chars;
        let (head, tail) =
            text.split_at(text.char_indices().nth(room).map_or(text.len(), |(at, _)| at));
        self.head += head;
        self.head_chars += head.chars().count();
        self.tail += tail;
        if self.tail.len() > 16 * KEPT_CHARS {
            self.trim_tail();
        }
        text
    }

    fn trim_tail(&mut self) {
        if let Some((start, _)) = self.tail.char_indices().nth_back(KEPT_CHARS - 1) {
            self.tail.drain(..start);
            self.is_cut |= start > 0;
        }
    }
}

/// Adds a remark in brackets, on a line of its own.
pub(crate) fn remark(text: &mut String, remark: impl std::fmt::Display) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    *text += &format!("[{remark}]");
}

#[cfg(test)]
mod tests {
    use super::*;

    fn through(bytes: &[u8], piece: usize) -> (String, String) {
        let mut transcript = Transcript::default();
        let streamed = bytes.chunks(piece).map(|bytes| transcript.push(bytes)).collect();
        (streamed, transcript.finish())
    }

    #[test]
    fn a_character_split_between_reads_is_intact() {
        let text = "aé€😀".repeat(9);
        for piece in 1..6 {
            assert_eq!(through(text.as_bytes(), piece), (text.clone(), text.clone()));
        }
    }

    #[test]
    fn long_output_keeps_exactly_its_ends_in_characters() {
        let (head, tail) = ("é".repeat(KEPT_CHARS), "€".repeat(KEPT_CHARS));
        assert_eq!(through(format!("{head}{tail}").as_bytes(), 999).1, format!("{head}{tail}"));
        let long = format!("{head}{}{tail}", "x".repeat(500_000));
        let expected = format!("{head}\n[Output truncated: 500000 bytes omitted]\n{tail}");
        assert_eq!(through(long.as_bytes(), 999).1, expected);
    }

    #[test]
    fn bytes_that_are_not_text_are_marked() {
        assert_eq!(through(b"a\xFFb\xE2\x82", 2).1, "a\u{FFFD}b\u{FFFD}");
    }
}
