//! Which of our two reply types a client takes.

use http::HeaderMap;
use http::header::ACCEPT;

/// What the official clients send.
const USUAL: &str = "application/json, text/event-stream";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Accept {
    pub json: bool,
    pub events: bool,
}

impl Accept {
    /// `None` when the client takes neither.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        if headers.get_all(ACCEPT).iter().eq([USUAL]) {
            return Some(Self { json: true, events: true });
        }
        let ranges = || {
            let values = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
            values.flat_map(|value| value.split(',')).filter(|range| !range.trim_ascii().is_empty())
        };
        if ranges().next().is_none() {
            return Some(Self { json: true, events: true });
        }
        // The most specific range that matches decides, so `*/*, text/event-stream;q=0` is JSON alone.
        let allows = |names: [&str; 3]| {
            let range = names.iter().find_map(|name| {
                ranges().find(|range| media_type(range).eq_ignore_ascii_case(name))
            });
            range.is_some_and(|range| !is_refused(range))
        };
        let json = allows(["application/json", "application/*", "*/*"]);
        let events = allows(["text/event-stream", "text/*", "*/*"]);
        (json || events).then_some(Self { json, events })
    }
}

fn media_type(range: &str) -> &str {
    range.split_once(';').map_or(range, |(name, _)| name).trim_ascii()
}

fn is_refused(range: &str) -> bool {
    let mut weights =
        range.split(';').skip(1).filter_map(|parameter| parameter.trim_ascii().strip_prefix("q="));
    weights.any(|weight| weight.parse() == Ok(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_range_decides() {
        for (header, expected) in [
            ("application/json, text/event-stream", Some((true, true))),
            ("Application/JSON; charset=utf-8", Some((true, false))),
            ("text/event-stream", Some((false, true))),
            ("*/*, text/event-stream;q=0", Some((true, false))),
            ("", Some((true, true))),
            ("text/html", None),
        ] {
            let headers = HeaderMap::from_iter([(ACCEPT, header.parse().unwrap())]);
            assert_eq!(
                Accept::of(&headers).map(|accept| (accept.json, accept.events)),
                expected,
                "{header}"
            );
        }
    }
}
