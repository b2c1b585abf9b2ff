//! Reading a response into memory, up to a limit that compression cannot get around.

use std::io;

use async_compression::tokio::bufread::{GzipDecoder, ZlibDecoder};
use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use http_body::Body;
use http_body_util::BodyExt;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::StreamReader;

use crate::ResponseBody;

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the response is larger than the limit of {limit} bytes")]
    TooLarge { limit: usize },
    #[error("the response broke off: {0}")]
    Broken(#[from] io::Error),
    #[error("the response has the content encoding {0:?}, and only gzip and deflate can be read")]
    Encoding(String),
}

/// The whole body, decoded.
pub async fn read_body(
    headers: &HeaderMap,
    body: ResponseBody,
    limit: usize,
) -> Result<Bytes, BodyError> {
    if body.size_hint().lower() > limit as u64 {
        return Err(BodyError::TooLarge { limit });
    }
    match read_prefix(headers, body, limit).await? {
        (bytes, false) => Ok(bytes),
        (_, true) => Err(BodyError::TooLarge { limit }),
    }
}

/// The first `limit` bytes of the decoded body, and whether there were more.
pub async fn read_prefix(
    headers: &HeaderMap,
    body: ResponseBody,
    limit: usize,
) -> Result<(Bytes, bool), BodyError> {
    let encoding = headers.get(CONTENT_ENCODING).filter(|_| !body.is_end_stream());
    let mut bytes = match encoding.map(|name| name.as_bytes().to_ascii_lowercase()).as_deref() {
        None | Some(b"" | b"identity") => plain(body, limit).await?,
        Some(b"gzip" | b"x-gzip") => {
            let mut decoder =
                Box::new(GzipDecoder::new(StreamReader::new(body.into_data_stream())));
            decoder.multiple_members(true);
            decoded(decoder, limit).await?
        }
        Some(b"deflate") => {
            decoded(Box::new(ZlibDecoder::new(StreamReader::new(body.into_data_stream()))), limit)
                .await?
        }
        Some(other) => return Err(BodyError::Encoding(String::from_utf8_lossy(other).into())),
    };
    let more = bytes.len() > limit;
    bytes.truncate(limit);
    Ok((bytes, more))
}

/// Stops at the first frame that passes the limit.
async fn plain(mut body: ResponseBody, limit: usize) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    while bytes.len() <= limit
        && let Some(frame) = body.frame().await
    {
        let Ok(data) = frame?.into_data() else { continue };
        if bytes.is_empty() && body.is_end_stream() {
            return Ok(data);
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes.into())
}

async fn decoded(decoder: impl AsyncRead + Unpin, limit: usize) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    decoder.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes).await?;
    Ok(bytes.into())
}
