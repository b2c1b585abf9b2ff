//! The parts of a request, as extractors whose every refusal is a [`Problem`].

mod body;
mod paging;

use std::fmt::Display;
use std::str::FromStr;

use axum::extract::{FromRequestParts, RawPathParams};
use http::request::Parts;
use serde::de::DeserializeOwned;
use tollgate_model::IdempotencyKey;

pub(crate) use self::body::{Body, Edit, Upload};
pub(crate) use self::paging::{Limit, Page, Paging};
use crate::Problem;

/// The variable segments of the path.
pub(crate) struct Names(RawPathParams);

impl Names {
    pub(crate) fn find(&self, segment: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| *name == segment).map(|(_, value)| value)
    }

    pub(crate) fn get<T: FromStr<Err: Display>>(&self, segment: &str) -> Result<T, Problem> {
        self.find(segment)
            .unwrap_or_default()
            .parse()
            .map_err(|error| Problem::invalid(segment, error))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Names {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let segments = RawPathParams::from_request_parts(parts, state).await;
        segments.map(Self).map_err(|error| Problem::invalid("path", error.body_text()))
    }
}

/// The query string.
pub(crate) struct Params<T>(pub(crate) T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query
            .map(|query| Self(query.0))
            .map_err(|error| Problem::invalid("query", error.body_text()))
    }
}

/// The `Idempotency-Key` header.
pub(crate) struct Once(pub(crate) Option<IdempotencyKey>);

impl<S: Send + Sync> FromRequestParts<S> for Once {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let key = parts
            .headers
            .get("idempotency-key")
            .map(|key| String::from_utf8_lossy(key.as_bytes()).parse());
        key.transpose().map(Self).map_err(|error| Problem::invalid("Idempotency-Key", error))
    }
}
