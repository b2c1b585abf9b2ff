//! Bodies, within limits of size and time. No content type is required, so `curl -d` works.

use std::time::Duration;

use axum::extract::{FromRequest, Request};
use bytes::Bytes;
use http::{Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tollgate_catalog::{Update, parse};
use tollgate_tool::{MAX_VALUES, check_values};

use crate::Problem;

const MAX_SETTINGS_MIB: usize = 1;
/// A body gets this long, and as long again for each 8 MiB of its limit.
const READ_TIME: Duration = Duration::from_secs(30);

/// Bytes, `MIB` mebibytes at most.
pub(crate) struct Upload<const MIB: usize>(pub(crate) Bytes);

impl<S: Send + Sync, const MIB: usize> FromRequest<S> for Upload<MIB> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let too_large = || {
            Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format_args!("the body may have {MIB} MiB at most"),
            )
        };
        let body = request.into_body();
        if axum::body::HttpBody::size_hint(&body).lower() > (MIB << 20) as u64 {
            return Err(too_large());
        }
        let time = READ_TIME * (1 + MIB as u32 / 8);
        match tokio::time::timeout(time, Limited::new(body, MIB << 20).collect()).await {
            Ok(Ok(body)) => Ok(Self(body.to_bytes())),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
            Ok(Err(error)) => Err(Problem::invalid("body", error)),
            Err(_) => Err(Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                format_args!("the body did not arrive within {} s", time.as_secs()),
            )),
        }
    }
}

impl<const MIB: usize> Upload<MIB> {
    /// No body at all means `{}`.
    fn fields(&self) -> Result<Map<String, Value>, Problem> {
        check_values(&self.0, MAX_VALUES).map_err(|error| Problem::invalid("body", error))?;
        match self.0.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.0).trim_ascii() {
            [] => Ok(Map::new()),
            json => serde_json::from_slice(json).map_err(|error| {
                Problem::invalid("body", format_args!("it must be a JSON object in UTF-8: {error}"))
            }),
        }
    }
}

/// A JSON object of a known shape.
pub(crate) struct Body<T>(pub(crate) T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let fields = Upload::<MAX_SETTINGS_MIB>::from_request(request, state).await?.fields()?;
        Ok(Self(parse(&fields.into())?))
    }
}

/// The body of a `PUT` or a `PATCH`.
pub(crate) struct Edit<const MIB: usize = MAX_SETTINGS_MIB> {
    merges: bool,
    fields: Map<String, Value>,
}

impl<S: Send + Sync, const MIB: usize> FromRequest<S> for Edit<MIB> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let merges = request.method() == Method::PATCH;
        Ok(Self { merges, fields: Upload::<MIB>::from_request(request, state).await?.fields()? })
    }
}

impl<const MIB: usize> Edit<MIB> {
    /// A reply that is sent back, known by its `created_at`, loses the fields that only replies
    /// have. In any other body they are errors, so that nobody believes they have set a balance.
    pub(crate) fn without(mut self, reply_only: &[&str]) -> Update {
        if self.fields.shift_remove("created_at").is_some() {
            self.fields.retain(|field, _| !reply_only.contains(&field.as_str()));
        }
        if self.merges { Update::Merge(self.fields) } else { Update::Replace(self.fields) }
    }
}
