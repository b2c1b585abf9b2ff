//! Tenants' text stays text: nothing in it may move the cursor, recolour or reorder a line.

use std::fmt::Write;

fn acts_on_a_terminal(character: char) -> bool {
    let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || reorders
}

fn escape(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if acts_on_a_terminal(character) && !kept.contains(&character) {
            let _ = write!(shown, "\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    shown
}

pub fn lines(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

pub fn one_line(text: &str) -> String {
    escape(&text.replace('\n', "\\n"), &[])
}

/// JSON leaves DEL and the C1 controls bare. Escaped, they still mean the same.
pub fn json(text: &str) -> String {
    escape(text, &['\n'])
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "é\x1b[2J\u{9b}\r\u{202e}\n";

    #[test]
    fn controls_are_shown_and_not_obeyed() {
        assert_eq!(lines(HOSTILE), "é\\u001b[2J\\u009b\\u000d\\u202e\n");
        assert_eq!(one_line(HOSTILE), "é\\u001b[2J\\u009b\\u000d\\u202e\\n");
    }

    #[test]
    fn escaped_json_has_the_same_value() {
        let text = json(&serde_json::to_string(HOSTILE).unwrap());
        assert!(!text.contains(acts_on_a_terminal), "{text}");
        assert_eq!(serde_json::from_str::<String>(&text).unwrap(), HOSTILE);
    }
}
