//! A page that shows a workspace's outputs, the newest first. It has no script.

use std::cmp::Reverse;

use axum::response::{Html, IntoResponse, Response};
use bytesize::ByteSize;
use http::header::CONTENT_SECURITY_POLICY;
use tollgate_dispatch::{FileInfo, Folder, Links};
use tollgate_media::Media;

use super::access::FileRequest;
use super::media_type;
use crate::transport::problem::Problem;

const MAX_LISTED: usize = 500;
/// How many of the newest files show their content, which costs a request each.
const MAX_SHOWN: usize = 30;
const MAX_SHOWN_BYTES: u64 = 10 << 20;

pub(super) async fn page(request: FileRequest) -> Result<Response, Problem> {
    let (access, _) = request.by_credential_or_link(None).await?;
    let mut files = access.list(Folder::Outputs, false).await?.files;
    files.sort_by_key(|file| Reverse(file.modified.0));
    let archive = format!(
        r#"<a class="button" href="{}">Download all</a>"#,
        escape(&access.links.workspace("files", "/archive"))
    );
    let (summary, archive) = match files.len() {
        0 => ("No files yet. They appear here as they are made.".into(), String::new()),
        1 => ("1 file".into(), archive),
        count if count > MAX_LISTED => {
            (format!("The newest {MAX_LISTED} of {count} files"), archive)
        }
        count => (format!("{count} files"), archive),
    };
    let cards = files.iter().take(MAX_LISTED).enumerate();
    let cards: String =
        cards.map(|(rank, file)| card(file, &access.links, rank < MAX_SHOWN)).collect();
    let page = format!(
        "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
         <title>Files</title><style>{}</style>\
         <header><div><h1>Files</h1><p>{summary}</p></div>{archive}</header><main>{cards}</main>",
        include_str!("preview.css"),
    );
    let site = request.shared.site.public_url.origin().ascii_serialization();
    let policy = format!(
        "default-src 'none'; style-src 'unsafe-inline'; img-src 'self' {site}; frame-src 'self' {site}"
    );
    Ok(([(CONTENT_SECURITY_POLICY, policy)], Html(page)).into_response())
}

fn card(file: &FileInfo, links: &Links, may_show: bool) -> String {
    let (name, url) = (escape(&file.path), escape(&links.file(&file.path)));
    let media = Media::named(media_type(&file.path));
    let content = if !may_show || file.size > MAX_SHOWN_BYTES {
        String::new()
    } else if media.is_picture() || media.essence() == "image/svg+xml" {
        format!(r#"<img src="{url}" alt="{name}" loading="lazy">"#)
    } else if media.is_text() {
        format!(r#"<iframe src="{url}&amp;view" title="{name}" sandbox loading="lazy"></iframe>"#)
    } else {
        String::new()
    };
    let size = ByteSize(file.size).display().si();
    format!(r#"<article><h2><a href="{url}">{name}</a><span>{size}</span></h2>{content}</article>"#)
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
