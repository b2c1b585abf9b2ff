//! A transfer over gRPC. Each way it is a head, the content, and a mark that the content is whole:
//! a stream that a lost node merely stops must never pass for a complete file.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tollgate_proto::v1::ExecutorPiece;
use tollgate_proto::v1::executor_piece::Piece;
use tonic::{Status, Streaming};

use super::{Remote, json};
use crate::{Chunks, Execute, Listing, Transfer, TransferError, Transferred, no_chunks};

pub(super) type Pieces = BoxStream<'static, Result<ExecutorPiece, Status>>;

/// A type with no lifetime in it, without which the client's future cannot be proved `Send`.
struct Outgoing(BoxStream<'static, ExecutorPiece>);

impl Stream for Outgoing {
    type Item = ExecutorPiece;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

pub(super) async fn request(
    node: Remote,
    transfer: Transfer,
    content: Chunks,
) -> Result<Transferred, TransferError> {
    let pieces = Outgoing(send(&transfer, content).boxed());
    let answer = node.unless_gone(node.client().transfer(pieces)).await;
    let answer = answer.map_err(|status| lost(status.message()))?.into_inner();
    let pieces = answer.take_until(async move { node.0.gone().await }).boxed();
    let (listing, content) = receive::<Result<Listing, TransferError>>(pieces).await?;
    Ok(Transferred { listing: listing?, content, on_disk: None })
}

pub(super) async fn serve(executor: &dyn Execute, pieces: Streaming<ExecutorPiece>) -> Pieces {
    let outcome = match receive(pieces.boxed()).await {
        Ok((transfer, content)) => executor.transfer(transfer, content).await,
        Err(error) => Err(error),
    };
    let (head, content) = match outcome {
        Ok(Transferred { listing, content, .. }) => (Ok(listing), content),
        Err(error) => (Err(error), no_chunks()),
    };
    send(&head, content).map(Ok).boxed()
}

fn send<T: Serialize>(head: &T, content: Chunks) -> impl Stream<Item = ExecutorPiece> + use<T> {
    let rest = stream::unfold(Some(content), |content| async {
        let mut content = content?;
        Some(match content.next().await {
            Some(Ok(data)) => (Piece::Data(data), Some(content)),
            end => (Piece::End(json(&end.and_then(Result::err))), None),
        })
    });
    stream::iter([Piece::Head(json(head))])
        .chain(rest)
        .map(|piece| ExecutorPiece { piece: Some(piece) })
}

async fn receive<T: DeserializeOwned>(mut pieces: Pieces) -> Result<(T, Chunks), TransferError> {
    let Piece::Head(head) = next(&mut pieces).await? else { return Err(lost("it sent no head")) };
    let content = stream::try_unfold(pieces, |mut pieces| async {
        match next(&mut pieces).await? {
            Piece::Data(data) => Ok(Some((data, pieces))),
            Piece::End(error) => read::<Option<TransferError>>(&error)?.map_or(Ok(None), Err),
            Piece::Head(_) => Err(lost("it sent two heads")),
        }
    });
    Ok((read(&head)?, content.boxed()))
}

async fn next(pieces: &mut Pieces) -> Result<Piece, TransferError> {
    let message = pieces.next().await.transpose().map_err(|status| lost(status.message()))?;
    message.and_then(|message| message.piece).ok_or_else(|| lost("its stream ended early"))
}

fn read<T: DeserializeOwned>(json: &[u8]) -> Result<T, TransferError> {
    serde_json::from_slice(json).map_err(|error| lost(&error.to_string()))
}

fn lost(why: &str) -> TransferError {
    TransferError::Unavailable(format!("The other node of the transfer went away: {why}"))
}
