//! An HTTP response as a tool's result.

use http::{HeaderMap, StatusCode};
use tollgate_media::{Media, text_block};
use tollgate_tool::Reply;

/// The most of a response's body that is worth reading.
pub const MAX_RESPONSE_BYTES: usize = 10 << 20;

/// The headers that a caller may need for its next request. No other is shown: they can hold
/// cookies and other secrets.
const SHOWN_HEADERS: [&str; 3] = ["location", "link", "retry-after"];

/// A success is its body alone, untouched, in the first block. A failure begins with its status.
pub fn reply(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Reply {
    let mut head = format!("HTTP {status}");
    for name in SHOWN_HEADERS {
        for value in headers.get_all(name) {
            head.extend(["\n", name, ": ", &String::from_utf8_lossy(value.as_bytes())]);
        }
    }
    let (media, is_error) = (Media::of(headers), status.as_u16() >= 400);
    let mut blocks = Vec::new();
    if status.is_success() && !body.is_empty() {
        blocks = media.blocks(body);
        blocks.extend(head.contains('\n').then(|| text_block(head)));
    } else {
        if media.is_text() && !body.is_empty() {
            head.extend(["\n\n", &media.decode(body)]);
        }
        blocks.push(text_block(head));
    }
    Reply::blocks(&blocks, None, is_error)
}
