//! A workspace's files over HTTP: uploads, outputs, their preview, and the system prompt.
//!
//! Every request needs the caller's credential or a signed link, and reaches one workspace only.

mod access;
mod download;
pub(crate) mod links;
mod listing;
mod preview;
mod prompt;
pub(crate) mod resources;
mod upload;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::get;
use http::header::{CACHE_CONTROL, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use tollgate_catalog::Gateway;
use tollgate_dispatch::{Folder, TransferError};

use crate::role::Shared;
use crate::transport::problem::Problem;

pub(crate) fn routes() -> Router<Arc<Shared>> {
    let folder = |folder: Folder| {
        get(move |request| listing::manifest(request, folder))
            .post(move |request, form| upload::receive(request, form, folder))
    };
    Router::new()
        .route("/api/uploads/{chat}/{*path}", folder(Folder::Uploads))
        .route("/api/outputs/{chat}/{*path}", folder(Folder::Outputs))
        .route("/api/outputs/{chat}", get(listing::outputs))
        .route("/files/{chat}/{*path}", get(download::send))
        .route("/preview/{chat}", get(preview::page))
        .route("/system-prompt", get(prompt::text))
        // An upload's limit is its workspace's disk.
        .layer(DefaultBodyLimit::disable())
        .layer(map_response(keep_private))
}

/// These addresses can hold a token, and their content is one caller's.
async fn keep_private(mut response: Response) -> Response {
    let headers = [
        (CACHE_CONTROL, "private, no-store"),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Files are of use only to a gateway whose tools can reach them.
fn has_files(gateway: &Gateway) -> bool {
    gateway.toolbox().entries().iter().any(|entry| entry.tool.needs_workspace)
}

fn media_type(path: &str) -> &'static str {
    mime_guess::from_path(path).first_raw().unwrap_or("application/octet-stream")
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl From<TransferError> for Problem {
    fn from(error: TransferError) -> Self {
        match error {
            TransferError::NotFound => Self::new(StatusCode::NOT_FOUND, error.to_string()),
            TransferError::Refused(why) => Self::bad_request(why),
            TransferError::TooLarge(why) => Self::new(StatusCode::PAYLOAD_TOO_LARGE, why),
            TransferError::Unavailable(why) => Self::unavailable(why),
        }
    }
}
