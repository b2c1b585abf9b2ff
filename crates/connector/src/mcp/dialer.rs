//! Opening a session, and finding out once which transport and era a server speaks.

use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio::time::timeout;
use tollgate_tool::{Change, Failure};
use url::Url;

use super::abilities::Abilities;
use super::http::HttpWire;
use super::session::{Greeting, Session};
use super::switchboard::Switchboard;
use super::wire::{Setback, Wire};
use super::{stdio, streams};
use crate::endpoint::{self, Credential, Endpoint};
use crate::{Launcher, Owner, Protocol, StdioDefinition};

const HTTP_OPENING_TIMEOUT: Duration = Duration::from_secs(20);
/// `npx` and `uvx` install the server first.
const STDIO_OPENING_TIMEOUT: Duration = Duration::from_secs(120);
/// An older server may never answer a method that it does not know.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Dialer {
    target: Target,
    protocol: Protocol,
    known: Mutex<Option<Dialect>>,
}

pub(super) enum Target {
    Http(Arc<Endpoint>, Url),
    Stdio(Arc<dyn Launcher>, Box<StdioDefinition>),
}

/// What an HTTP server turned out to speak.
#[derive(Clone)]
enum Dialect {
    Modern(Uri, Arc<Greeting>),
    Legacy,
    Sse,
}

/// Whom a session is for. An inspection's is for nobody.
#[derive(Default)]
pub(super) struct Party {
    pub(super) owner: Option<Owner>,
    pub(super) abilities: Abilities,
    pub(super) credential: Credential,
    /// An inspection has none: a server that announces its tools as it starts would otherwise be
    /// inspected without end.
    pub(super) lists: Option<broadcast::Sender<Change>>,
}

impl Dialer {
    pub(super) fn new(target: Target, protocol: Protocol) -> Self {
        Self { target, protocol, known: Mutex::default() }
    }

    pub(super) fn starts_processes(&self) -> bool {
        matches!(self.target, Target::Stdio(..))
    }

    /// The server may have been replaced by another kind.
    pub(super) fn forget_dialect(&self) {
        *self.known.lock() = None;
    }

    /// No call has been sent when this fails, so no failure here is in doubt.
    pub(super) async fn open(self: Arc<Self>, party: Party) -> Result<Session, Failure> {
        let (limit, opening) = match &self.target {
            Target::Http(endpoint, url) => {
                let wire = |uri| HttpWire::new(endpoint.clone(), uri, party.credential.clone());
                let opening = self.open_http(endpoint::uri(url)?, wire, &party);
                (HTTP_OPENING_TIMEOUT, timeout(HTTP_OPENING_TIMEOUT, opening).await)
            }
            Target::Stdio(launcher, stdio) => {
                let opening = self.open_stdio(&**launcher, stdio, &party);
                (STDIO_OPENING_TIMEOUT, timeout(STDIO_OPENING_TIMEOUT, opening).await)
            }
        };
        let late = format_args!("it did not answer within {} s", limit.as_secs()).to_string();
        opening.unwrap_or(Err(Failure::answer_lost(late))).map_err(|failure| {
            self.forget_dialect();
            match failure {
                Failure::Broke { .. } => failure,
                _ => Failure::broke(
                    "upstream_unreachable",
                    format_args!("the MCP handshake failed: {failure}"),
                ),
            }
        })
    }

    async fn open_http(
        &self,
        uri: Uri,
        wire: impl Fn(Uri) -> HttpWire,
        party: &Party,
    ) -> Result<Session, Failure> {
        let session = |wire: &Arc<HttpWire>, greeting| {
            Session::new(Wire::Http(wire.clone()), Switchboard::new(party.lists.clone()), greeting)
        };
        // An inspection looks afresh, and so notices a server that has changed.
        let known = self.known.lock().clone().filter(|_| party.owner.is_some());
        if let Some(Dialect::Modern(uri, greeting)) = known {
            return Ok(session(&Arc::new(wire(uri)), greeting));
        }
        if known.is_none() && self.protocol != Protocol::Legacy {
            let wire = Arc::new(wire(uri.clone()));
            let mut modern = session(&wire, Arc::default());
            let probe = match self.protocol {
                Protocol::Modern => Ok(Ok(modern.discover().await?)),
                _ => timeout(PROBE_TIMEOUT, modern.discover()).await,
            };
            if let Ok(Ok(())) = probe {
                let dialect = Dialect::Modern(wire.uri().clone(), modern.greeting.clone());
                *self.known.lock() = Some(dialect);
                return Ok(modern);
            }
        }
        let mut refusal = None;
        if !matches!(known, Some(Dialect::Sse)) {
            let mut legacy = session(&Arc::new(wire(uri.clone())), Arc::default());
            match legacy.initialize(party.abilities).await {
                Ok(()) => {
                    *self.known.lock() = Some(Dialect::Legacy);
                    return Ok(legacy);
                }
                Err(Setback::Refused(status, why))
                    if matches!(status.as_u16(), 400 | 404 | 405) =>
                {
                    refusal = Some(why);
                }
                Err(setback) => return Err(setback.into()),
            }
        }
        let board = Switchboard::new(party.lists.clone());
        let wire = streams::open_sse(wire(uri), &board).await.map_err(|why| match why {
            Failure::Broke { .. } => refusal.unwrap_or(why),
            nonsense => nonsense,
        })?;
        let mut sse = Session::new(wire, board, Arc::default());
        sse.initialize(party.abilities).await?;
        *self.known.lock() = Some(Dialect::Sse);
        Ok(sse)
    }

    /// The handshake comes first here. Every server answers it, if only with an error, whereas an
    /// older one may ignore or die of `server/discover`, and silence looks just like a slow start.
    async fn open_stdio(
        &self,
        launcher: &dyn Launcher,
        stdio: &StdioDefinition,
        party: &Party,
    ) -> Result<Session, Failure> {
        let process = launcher.launch(stdio, party.owner.as_ref()).await?;
        let board = Switchboard::new(party.lists.clone());
        let mut session = Session::new(stdio::attach(process, &board), board, Arc::default());
        let greeted = match self.protocol {
            Protocol::Modern => session.discover().await,
            Protocol::Legacy => session.initialize(party.abilities).await,
            Protocol::Auto => match session.initialize(party.abilities).await {
                Err(error @ Setback::Failed(Failure::Upstream(_))) => {
                    session.discover().await.map_err(|_| error)
                }
                other => other,
            },
        };
        if let Err(Setback::Forgotten(_)) = greeted {
            // It has exited already, and its last words say more than a broken pipe does.
            session.board.closed().await;
            return Err(Failure::answer_lost(session.board.why_closed().unwrap_or_default()));
        }
        greeted?;
        Ok(session)
    }
}
