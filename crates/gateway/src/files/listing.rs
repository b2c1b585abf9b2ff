//! What a workspace's folders hold, as JSON.

use axum::Json;
use http::StatusCode;
use serde_json::{Value, json};
use tollgate_dispatch::{FileInfo, Folder};

use super::access::FileRequest;
use super::{base_name, media_type};
use crate::transport::problem::Problem;

/// Each file's MD5 by its path, so that a client can skip what is already there.
pub(super) async fn manifest(request: FileRequest, folder: Folder) -> Result<Json<Value>, Problem> {
    let (access, _) = request.by_credential().await?;
    if request.path != "manifest" {
        let why =
            "Only `manifest` can be read here. Outputs are downloaded from /files/{chat}/{path}";
        return Err(Problem::new(StatusCode::NOT_FOUND, why));
    }
    let files = access.list(folder, true).await?.files;
    Ok(Json(files.into_iter().filter_map(|file| Some((file.path, file.md5?))).collect()))
}

pub(super) async fn outputs(request: FileRequest) -> Result<Json<Value>, Problem> {
    let (access, _) = request.by_credential_or_link(None).await?;
    let (listing, links) = (access.list(Folder::Outputs, false).await?, &access.links);
    let describe = |file: &FileInfo| {
        json!({
            "name": base_name(&file.path),
            "path": file.path,
            "size": file.size,
            "modified": file.modified.0 as f64 / 1e3,
            "mime": media_type(&file.path),
            "url": links.file(&file.path),
        })
    };
    Ok(Json(json!({
        "chat_id": links.chat,
        "files": listing.files.iter().map(describe).collect::<Vec<_>>(),
        "total": listing.files.len(),
        "truncated": listing.is_partial,
        "archive_url": links.workspace("files", "/archive"),
        "preview_url": links.workspace("preview", ""),
    })))
}
