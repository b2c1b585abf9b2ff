//! One output, or all of them as a zip archive.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::header::{
    ACCEPT_RANGES, CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_SECURITY_POLICY,
    CONTENT_TYPE, IF_RANGE, RANGE,
};
use http::{HeaderMap, HeaderValue, StatusCode};
use tollgate_dispatch::{
    Action, Chunks, FilePath, Folder, Span, TransferError, escape_name, no_chunks,
};
use tollgate_media::Media;

use super::access::FileRequest;
use super::{base_name, media_type};
use crate::transport::problem::Problem;
use crate::transport::sendfile::Part;

/// A sandbox wrote these bytes. Shown as a page, they get an origin of their own, run no script
/// and load nothing, so they can neither act as us nor carry off the link's token.
const CONFINED: &str =
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:";

pub(super) async fn send(request: FileRequest) -> Result<Response, Problem> {
    let (access, is_one_file) = request.by_credential_or_link(Some(&request.path)).await?;
    // An output that is itself named `archive` is reached by its own link.
    if request.path == "archive" && !is_one_file {
        let archive = access.transfer(Folder::Outputs, Action::Archive, no_chunks()).await?;
        return Ok(respond("outputs.zip", false, archive.content));
    }
    let (path, span) = (FilePath::try_from(request.path)?, span(&request.headers));
    let found = access.transfer(Folder::Outputs, Action::Get { path, span }, no_chunks()).await?;
    let file = found.listing.files.first().ok_or(TransferError::NotFound)?;
    let range = span.map_or(0..file.size, |span| span.within(file.size));
    if span.is_some() && range.is_empty() {
        let why = format!("The file has {} bytes", file.size);
        let whole = header(format!("bytes */{}", file.size));
        return Err(
            Problem::new(StatusCode::RANGE_NOT_SATISFIABLE, why).with_header(CONTENT_RANGE, whole)
        );
    }
    let mut response =
        respond(base_name(&file.path), request.options.view.is_some(), found.content);
    response.headers_mut().insert(CONTENT_LENGTH, (range.end - range.start).into());
    response.headers_mut().insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    if span.is_some() {
        let part = format!("bytes {}-{}/{}", range.start, range.end - 1, file.size);
        response.headers_mut().insert(CONTENT_RANGE, header(part));
        *response.status_mut() = StatusCode::PARTIAL_CONTENT;
    }
    if let Some(file) = found.on_disk {
        response.extensions_mut().insert(Part(file, range));
    }
    Ok(response)
}

fn respond(name: &str, is_shown: bool, content: Chunks) -> Response {
    let media = Media::named(media_type(name));
    let content_type = match (is_shown && media.is_text(), media.is_html()) {
        (true, true) => "text/html; charset=utf-8",
        (true, false) => "text/plain; charset=utf-8",
        (false, _) => media_type(name),
    };
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && !" .-".contains(c), "_");
    let kind = if is_shown { "inline" } else { "attachment" };
    let disposition =
        format!("{kind}; filename=\"{plain}\"; filename*=UTF-8''{}", escape_name(name));
    let headers = [
        (CONTENT_TYPE, HeaderValue::from_static(content_type)),
        (CONTENT_DISPOSITION, header(disposition)),
        (CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONFINED)),
    ];
    (headers, Body::from_stream(content)).into_response()
}

/// One range of bytes. HTTP lets a server answer any other request for a part with the whole.
fn span(headers: &HeaderMap) -> Option<Span> {
    let range = headers.get(RANGE).filter(|_| !headers.contains_key(IF_RANGE))?.to_str().ok()?;
    match range.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", length) => Some(Span::Last(length.parse().ok()?)),
        (first, "") => Some(Span::Between(first.parse().ok()?, u64::MAX)),
        (first, last) => {
            let (first, last) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last).then_some(Span::Between(first, last))
        }
    }
}

fn header(text: String) -> HeaderValue {
    text.try_into().expect("it is printable ASCII")
}
