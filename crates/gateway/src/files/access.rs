//! Who is asking for files, by a credential or by a signed link, and for which workspace.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts, Path, Query};
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};
use serde::Deserialize;
use tollgate_catalog::{Account, Gateway};
use tollgate_dispatch::{
    Action, Chunks, Folder, Links, Listing, Transfer, TransferError, Transferred, no_chunks,
};
use tollgate_limiter::{AdmitError, Bucket, Limit};
use tollgate_model::{Caller, ChatId, Timestamp, WorkspaceId};
use tollgate_telemetry::metrics::{self, Step};

use super::has_files;
use super::links::{self, Claims};
use crate::identity::Identity;
use crate::role::Shared;
use crate::transport::problem::Problem;

/// No tool has these names. Links are counted apart, so a leaked one cannot lock its owner out.
const BY_CREDENTIAL: &str = "file transfers";
const BY_LINK: &str = "file links";

/// A request whose sender has not been checked yet.
pub(super) struct FileRequest {
    pub shared: Arc<Shared>,
    pub headers: HeaderMap,
    /// What follows the chat in the request's path.
    pub path: String,
    pub options: Options,
    chat: Option<String>,
    peer: IpAddr,
}

#[derive(Deserialize)]
struct Segments {
    chat: Option<String>,
    #[serde(default)]
    path: String,
}

#[derive(Deserialize)]
pub(super) struct Options {
    token: Option<String>,
    /// `account/gateway`, for an OAuth token, which does not say.
    gateway: Option<String>,
    chat_id: Option<String>,
    /// Show the file in the browser, in place of saving it.
    pub view: Option<String>,
}

/// Leave to use one workspace.
pub(super) struct Access {
    shared: Arc<Shared>,
    pub workspace: WorkspaceId,
    pub gateway: Arc<Gateway>,
    /// Those that a link gives end with that link.
    pub links: Links,
}

impl FromRequestParts<Arc<Shared>> for FileRequest {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Problem> {
        let Path(Segments { chat, path }) =
            Path::from_request_parts(parts, shared).await.map_err(Problem::bad_request)?;
        let Query::<Options>(options) =
            Query::try_from_uri(&parts.uri).map_err(Problem::bad_request)?;
        let peer =
            parts.extensions.get::<ConnectInfo<SocketAddr>>().expect("every request has one");
        let chat = chat.or_else(|| options.chat_id.clone());
        Ok(Self {
            shared: shared.clone(),
            headers: parts.headers.clone(),
            path,
            options,
            chat,
            peer: peer.0.ip(),
        })
    }
}

impl FileRequest {
    /// For what no link allows.
    pub async fn by_credential(&self) -> Result<(Access, Identity), Problem> {
        let mut headers = self.headers.clone();
        if let Some(chat) = &self.chat {
            headers.insert("x-chat-id", chat.parse().map_err(|_| bad_chat())?);
        }
        let named = self.options.gateway.as_deref().and_then(|name| name.split_once('/'));
        let identity = Identity::of(&self.shared, named, &headers, self.peer).await?;
        let found = identity.origin.workspace.clone().zip(links::of(&self.shared, &identity));
        let (workspace, links) =
            found.ok_or_else(|| unauthorized("Anonymous callers have no files"))?;
        let access = Access {
            shared: self.shared.clone(),
            workspace,
            gateway: identity.gateway.clone(),
            links,
        };
        access.admit(&identity.account, &identity.origin.caller, BY_CREDENTIAL).await?;
        Ok((access, identity))
    }

    /// For reading outputs. Also says whether the request came by a link to `file` alone.
    pub async fn by_credential_or_link(
        &self,
        file: Option<&str>,
    ) -> Result<(Access, bool), Problem> {
        let Some(token) = &self.options.token else {
            return Ok((self.by_credential().await?.0, false));
        };
        let wrong = || {
            metrics::refused(Step::Authentication);
            unauthorized("This link is damaged, revoked, or for something else. Ask for a new one")
        };
        let chat: ChatId =
            self.chat.as_deref().and_then(|chat| chat.parse().ok()).ok_or_else(bad_chat)?;
        let (claims, signature) = Claims::read(token).ok_or_else(wrong)?;
        let snapshot = self.shared.catalog.snapshot();
        let account = snapshot.account(claims.account.as_str()).ok_or_else(wrong)?.clone();
        let gateway = snapshot.gateway(claims.account.as_str(), claims.gateway.as_str());
        let gateway = gateway.ok_or_else(wrong)?.clone();
        let has_its_key = claims.key.as_ref().is_none_or(|id| {
            snapshot.key_by_id(id.as_str()).is_some_and(|key| !key.is_expired(Timestamp::now()))
        });
        drop(snapshot);

        let links = claims.links(&self.shared, &account, chat.as_str());
        let is_for_file = file.is_some_and(|path| links.has_signed(path, signature));
        if !(has_its_key && (is_for_file || links.has_signed("", signature))) {
            return Err(wrong());
        } else if claims.has_expired() {
            return Err(unauthorized("This link has expired. Ask for a new one"));
        }
        let access = Access {
            shared: self.shared.clone(),
            workspace: claims.workspace(chat),
            gateway,
            links,
        };
        access.admit(&account, &claims.subject, BY_LINK).await?;
        Ok((access, is_for_file))
    }
}

impl Access {
    /// An account with no credits left can still fetch what it has paid for.
    async fn admit(&self, account: &Account, caller: &Caller, bucket: &str) -> Result<(), Problem> {
        if account.settings.suspended {
            metrics::refused(Step::Billing);
            return Err(Problem::new(StatusCode::PAYMENT_REQUIRED, "The account is suspended"));
        } else if !has_files(&self.gateway) {
            let why = "This gateway has no tool that uses a workspace, so it keeps no files";
            return Err(Problem::new(StatusCode::NOT_FOUND, why));
        }
        let per_minute = self.gateway.settings.rate_limit.per_minute.into();
        let limits = vec![Limit { bucket: Bucket::Tool(bucket.into()), per_minute }];
        let admitted = self.shared.limiter.admit(&account.name, &self.gateway.name, caller, limits);
        admitted.await.map_err(|error| match error {
            AdmitError::Limited(limited) => {
                metrics::refused(Step::RateLimit);
                Problem::new(
                    StatusCode::TOO_MANY_REQUESTS,
                    "Too many requests for files in the last minute",
                )
                .with_header(RETRY_AFTER, (limited.retry_after.as_secs() + 1).into())
            }
            AdmitError::Unavailable(error) => {
                Problem::unavailable(format!("The rate limiter cannot answer: {error}"))
            }
        })
    }

    pub async fn transfer(
        &self,
        folder: Folder,
        action: Action,
        content: Chunks,
    ) -> Result<Transferred, TransferError> {
        let transfer = Transfer { workspace: self.workspace.clone(), folder, action };
        self.shared.executor.transfer(transfer, content).await
    }

    pub async fn list(&self, folder: Folder, with_md5: bool) -> Result<Listing, TransferError> {
        Ok(self.transfer(folder, Action::List { with_md5 }, no_chunks()).await?.listing)
    }
}

fn bad_chat() -> Problem {
    Problem::bad_request("A chat id must be 1 to 256 bytes with no control characters")
}

fn unauthorized(why: &'static str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, why)
        .with_header(WWW_AUTHENTICATE, HeaderValue::from_static(r#"Bearer realm="tollgate""#))
}
