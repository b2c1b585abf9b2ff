//! A plugin's `.env` file.
//!
//! The usual library is unfit for a tenant's file: it expands `$NAME` from this process's own
//! environment, and its errors quote the secret on the faulty line.

use std::collections::HashMap;

/// An error names the line and never quotes it.
pub(super) fn parse(text: &str) -> Result<HashMap<String, String>, String> {
    let mut variables = HashMap::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let fault = |what| {
            let number = text[..text.len() - rest.len()].matches('\n').count() + 1;
            format!("line {number} {what}")
        };
        let line = first_line(rest);
        if line.starts_with('#') {
            rest = rest[line.len()..].trim_start();
            continue;
        }
        let (left, _) = line.split_once('=').ok_or_else(|| fault("is not KEY=VALUE"))?;
        let (value, after) = value(rest[left.len() + 1..].trim_start_matches([' ', '\t']))
            .ok_or_else(|| fault("has a quote that is not closed"))?;
        variables.insert(left.strip_prefix("export ").unwrap_or(left).trim().to_owned(), value);
        rest = after.trim_start();
    }
    Ok(variables)
}

/// The value that `text` starts with, and what follows it.
fn value(text: &str) -> Option<(String, &str)> {
    if let Some(quoted) = text.strip_prefix('\'') {
        return quoted.split_once('\'').map(|(value, after)| (value.to_owned(), after));
    }
    let Some(quoted) = text.strip_prefix('"') else {
        let line = first_line(text);
        let is_comment = |at: &usize| *at == 0 || line[..*at].ends_with([' ', '\t']);
        let end = line.match_indices('#').map(|(at, _)| at).find(is_comment);
        return Some((line[..end.unwrap_or(line.len())].trim_end().into(), &text[line.len()..]));
    };
    let (mut value, mut chars) = (String::new(), quoted.chars());
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => match chars.next()? {
                'n' => value.push('\n'),
                escaped @ ('"' | '\\' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
}

fn first_line(text: &str) -> &str {
    text.split_once('\n').map_or(text, |(line, _)| line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_taken_as_written() {
        let text = "# keys\n\nexport A = two words # note\nB='a\nb' # note\nC=\"\\\"x\\n\"\nD=$PATH#1=\nE=\n";
        let expected =
            [("A", "two words"), ("B", "a\nb"), ("C", "\"x\n"), ("D", "$PATH#1="), ("E", "")];
        assert_eq!(parse(text).unwrap(), expected.map(|(k, v)| (k.into(), v.into())).into());
    }

    #[test]
    fn an_error_gives_the_line_and_no_secret() {
        assert_eq!(parse("A=1\n\nhunter2").unwrap_err(), "line 3 is not KEY=VALUE");
        assert_eq!(parse("A=\"hunter2").unwrap_err(), "line 1 has a quote that is not closed");
    }
}
