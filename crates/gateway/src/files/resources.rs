//! The uploads of the caller's workspace as MCP resources, named `file://uploads/{chat}/{path}`.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::TryStreamExt;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tollgate_dispatch::{
    Action, FileInfo, Folder, Transfer, TransferError, Transferred, escape_name, escape_path,
    no_chunks,
};
use tollgate_model::WorkspaceId;

use super::{has_files, media_type};
use crate::visit::Visit;
use crate::wire::error::Error;

pub(crate) const PREFIX: &str = "file://uploads/";
/// A resource travels whole, inside one message.
const MAX_BYTES: u64 = 16 << 20;

pub(crate) async fn list(visit: &Visit) -> Result<Vec<Value>, Error> {
    let Some(workspace) = workspace(visit) else { return Ok(Vec::new()) };
    let listed = transfer(visit, workspace, Action::List { with_md5: false }).await;
    let chat = escape_name(workspace.chat.name());
    let describe = |file: &FileInfo| {
        let uri = format!("{PREFIX}{chat}/{}", escape_path(&file.path));
        json!({"uri": uri, "name": file.path, "mimeType": media_type(&file.path), "size": file.size})
    };
    let listing = listed.map_err(|error| Error::Unavailable(error.to_string()))?.listing;
    Ok(listing.files.iter().map(describe).collect())
}

/// The result of `resources/read`. Another chat's upload is as unknown as one that is not there.
pub(crate) async fn read(visit: &Visit, uri: &str) -> Result<Value, Error> {
    let unknown = || Error::UnknownResource(uri.into());
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (chat, path) =
        uri.strip_prefix(PREFIX).and_then(|rest| rest.split_once('/')).ok_or_else(unknown)?;
    let workspace = workspace(visit).filter(|own| own.chat.name() == decode(chat).to_lowercase());
    let (workspace, path) = (workspace.ok_or_else(unknown)?, decode(path));
    let failed = |error| match error {
        TransferError::Unavailable(why) => Error::Unavailable(why),
        _ => unknown(),
    };
    let action = Action::Get { path: path.clone().try_into().map_err(failed)?, span: None };
    let found = transfer(visit, workspace, action).await.map_err(failed)?;
    if found.listing.files.iter().any(|file| file.size > MAX_BYTES) {
        return Err(Error::InvalidParams(format!(
            "This upload is larger than a resource's limit of {} MiB. Read it with a tool, in \
             /mnt/user-data/uploads",
            MAX_BYTES >> 20
        )));
    }
    let bytes = found.content.try_collect::<Vec<_>>().await.map_err(failed)?.concat();
    let mut content = json!({"uri": uri, "mimeType": media_type(&path)});
    match str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')) {
        Some(text) => content["text"] = text.into(),
        None => content["blob"] = BASE64_STANDARD.encode(&bytes).into(),
    }
    Ok(json!({"contents": [content]}))
}

fn workspace(visit: &Visit) -> Option<&WorkspaceId> {
    visit.identity.origin.workspace.as_ref().filter(|_| has_files(&visit.identity.gateway))
}

async fn transfer(
    visit: &Visit,
    workspace: &WorkspaceId,
    action: Action,
) -> Result<Transferred, TransferError> {
    let transfer = Transfer { workspace: workspace.clone(), folder: Folder::Uploads, action };
    visit.shared.executor.transfer(transfer, no_chunks()).await
}
