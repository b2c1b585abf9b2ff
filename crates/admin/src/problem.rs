//! The one shape of every error (RFC 9457), and how each kind of failure maps to it.

use std::fmt::Display;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use serde::Serialize;
use tollgate_catalog::Error;
use tollgate_ledger::{AdjustError, Unavailable};
use tollgate_store::StoreError;
use utoipa::ToSchema;

use crate::DeploymentError;

pub(crate) const PROBLEM_JSON: &str = "application/problem+json";

pub(crate) type Reply<T> = Result<Json<T>, Problem>;

/// What went wrong with a request.
#[derive(Debug, Serialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    r#type: &'static str,
    title: &'static str,
    #[schema(value_type = u16)]
    #[serde(serialize_with = "number")]
    pub(crate) status: StatusCode,
    detail: String,
}

fn number<S: serde::Serializer>(status: &StatusCode, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u16(status.as_u16())
}

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl Display) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { r#type: "about:blank", title, status, detail: detail.to_string() }
    }

    pub(crate) fn invalid(field: &str, problem: impl Display) -> Self {
        Error::invalid(field, problem).into()
    }

    pub(crate) fn missing(kind: &'static str, name: impl Display) -> Self {
        Error::not_found(kind, name).into()
    }

    pub(crate) fn forbidden(detail: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => {
                Some([(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))])
            }
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                Some([(RETRY_AFTER, HeaderValue::from(1))])
            }
            _ => None,
        };
        (self.status, advice, [(CONTENT_TYPE, PROBLEM_JSON)], Json(self)).into_response()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid { .. } => StatusCode::BAD_REQUEST,
            Error::NotFound { .. } => StatusCode::NOT_FOUND,
            Error::Conflict(_) => StatusCode::CONFLICT,
            Error::OperatorOnly { .. } => StatusCode::FORBIDDEN,
            Error::SignIn(_) => StatusCode::BAD_GATEWAY,
            Error::Contended | Error::Store(StoreError::Unavailable(_)) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Error::WrongSecretKey | Error::Store(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

impl From<Unavailable> for Problem {
    fn from(error: Unavailable) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<AdjustError> for Problem {
    fn from(error: AdjustError) -> Self {
        let status = match error {
            AdjustError::TooLarge => StatusCode::BAD_REQUEST,
            AdjustError::UnknownCall => StatusCode::NOT_FOUND,
            AdjustError::KeyReused | AdjustError::MoreThanCharged => StatusCode::CONFLICT,
            AdjustError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<DeploymentError> for Problem {
    fn from(error: DeploymentError) -> Self {
        let status = match error {
            DeploymentError::Rejected(_) => StatusCode::BAD_REQUEST,
            DeploymentError::NotFound => StatusCode::NOT_FOUND,
            DeploymentError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<tokio::task::JoinError> for Problem {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "the request broke off; the server's log says why",
        )
    }
}
