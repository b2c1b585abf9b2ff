//! Event streams that belong to a whole session: the optional one of older Streamable HTTP, and
//! the one that carries everything in HTTP+SSE.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};
use tollgate_tool::Failure;
use url::Url;

use super::events::{self, Events};
use super::http::HttpWire;
use super::message::nonsense;
use super::switchboard::Switchboard;
use super::wire::{Setback, Wire};
use crate::endpoint;

/// Some servers send no headers before their first event, so a call waits no longer than this.
const OPENING_WAIT: Duration = Duration::from_millis(500);
const REOPEN_AFTER: Duration = Duration::from_secs(1);

/// Starts listening to a Streamable HTTP session, if one of `places` is free, and says whether
/// messages may come.
pub(super) async fn keep_open(
    wire: &Arc<HttpWire>,
    board: &Arc<Switchboard>,
    places: &Arc<Semaphore>,
) -> bool {
    let Ok(place) = places.clone().try_acquire_owned() else { return false };
    let (opened, opening) = oneshot::channel::<()>();
    let (wire, switchboard) = (wire.clone(), board.clone());
    board.attend(async move {
        let _place = place;
        // A server need not offer this stream.
        let Ok(mut events) = wire.listen(None).await else { return };
        let _ = opened.send(());
        let mut position = None;
        loop {
            relay(&mut events, &Wire::Http(wire.clone()), &switchboard, &mut position).await;
            sleep(REOPEN_AFTER).await;
            events = loop {
                match wire.listen(position.clone()).await {
                    Ok(events) => break events,
                    Err(Setback::Refused(status, why)) if matches!(status.as_u16(), 400 | 404) => {
                        return switchboard.close(why.to_string());
                    }
                    Err(_) => sleep(REOPEN_AFTER * 5).await,
                }
            };
        }
    });
    !matches!(timeout(OPENING_WAIT, opening).await, Ok(Err(_)))
}

/// Opens an HTTP+SSE session, whose first event says where its messages are to be sent.
pub(super) async fn open_sse(wire: HttpWire, board: &Arc<Switchboard>) -> Result<Wire, Failure> {
    let mut events = wire.listen(None).await?;
    let location = loop {
        let event = events.next().await.map_err(nonsense)?;
        if event.event.as_deref() == Some("endpoint") {
            break event.data.unwrap_or_default();
        }
    };
    let base = Url::parse(&wire.uri().to_string()).map_err(nonsense)?;
    let target = base.join(location.trim()).map_err(nonsense)?;
    if target.origin() != base.origin() {
        // The connector's credentials would follow.
        return Err(nonsense("it wants its messages sent to another origin"));
    }
    let wire = Wire::Http(Arc::new(wire.posting_to(endpoint::uri(&target)?)));
    let (replies, switchboard) = (wire.clone(), board.clone());
    board.attend(async move {
        let why = relay(&mut events, &replies, &switchboard, &mut None).await;
        switchboard.close(format!("the upstream gave no answer: {why}"));
    });
    Ok(wire)
}

/// Routes messages until the stream ends, and says why it did.
async fn relay(
    events: &mut Events,
    wire: &Wire,
    board: &Switchboard,
    position: &mut Option<String>,
) -> String {
    loop {
        let event = match events.next().await {
            Ok(event) => event,
            Err(why) => return why,
        };
        if let Some(message) = events::message(&event) {
            board.route(message, wire).await;
        }
        *position = event.id.or(position.take());
    }
}
