//! An upload: the field `file` of a multipart form, passed on as it arrives.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequest, Multipart, Request};
use bytes::Bytes;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tollgate_dispatch::{Action, FilePath, Folder, TransferError};

use super::access::FileRequest;
use crate::billing;
use crate::transport::problem::Problem;

/// The parser keeps in memory all that it reads while it looks for the file.
const MAX_BYTES_BESIDE_THE_FILE: usize = 4 << 20;
const MAX_QUEUED_CHUNKS: usize = 16;

/// `None` marks the end of a whole file.
type Sent = Result<Option<Bytes>, TransferError>;

pub(super) async fn receive(
    request: FileRequest,
    form: Request,
    folder: Folder,
) -> Result<Json<Value>, Problem> {
    let (access, identity) = request.by_credential().await?;
    billing::check(&request.shared, &identity, &request.headers, &[]).await?;
    let path = FilePath::try_from(request.path)?;

    let (sender, receiver) = mpsc::channel::<Sent>(MAX_QUEUED_CHUNKS);
    let content = stream::try_unfold(receiver, |mut receiver| async {
        let sent = receiver.recv().await.unwrap_or_else(|| Err(refuse("it broke off")));
        sent.map(|chunk| chunk.map(|chunk| (chunk, receiver)))
    });
    let read = async {
        let _ = sender.send(pass_on(form, &sender).await.map(|()| None)).await;
        std::future::pending().await
    };
    let stored = tokio::select! {
        stored = access.transfer(folder, Action::Put { path }, content.boxed()) => stored?,
        never = read => never,
    };
    let file = stored.listing.files.first().ok_or(TransferError::NotFound)?;
    Ok(Json(json!({"path": file.path, "size": file.size, "md5": file.md5})))
}

async fn pass_on(form: Request, sender: &mpsc::Sender<Sent>) -> Result<(), TransferError> {
    let held = Arc::new(AtomicUsize::new(0));
    let form = form.map(|body| bounded(body, held.clone()));
    let mut form = Multipart::from_request(form, &()).await.map_err(refuse)?;
    while let Some(mut field) = form.next_field().await.map_err(refuse)? {
        if field.name() != Some("file") {
            continue;
        }
        while let Some(chunk) = field.chunk().await.map_err(refuse)? {
            held.store(0, Relaxed);
            sender.send(Ok(Some(chunk))).await.map_err(refuse)?;
        }
        return Ok(());
    }
    Err(refuse("it has no such field"))
}

/// The body, which fails once more has been read than `held` is ever reset for.
fn bounded(body: Body, held: Arc<AtomicUsize>) -> Body {
    // The parser refuses a short form that ends in the same turn in which it begins.
    let last_turn = stream::iter([Ok(Bytes::new())]);
    Body::from_stream(body.into_data_stream().chain(last_turn).then(move |chunk| {
        let held = held.clone();
        async move {
            // The parser reads for as long as there is more, unless it is made to take turns.
            tokio::task::yield_now().await;
            let chunk = chunk.map_err(io::Error::other)?;
            match held.fetch_add(chunk.len(), Relaxed) > MAX_BYTES_BESIDE_THE_FILE {
                true => Err(io::Error::other("too much of it is not the file")),
                false => Ok(chunk),
            }
        }
    }))
}

fn refuse(why: impl std::fmt::Display) -> TransferError {
    TransferError::Refused(format!(
        "Send a whole multipart/form-data form with the field `file`: {why}"
    ))
}
