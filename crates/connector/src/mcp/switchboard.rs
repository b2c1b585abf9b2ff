//! Where messages go that arrive on a channel shared by all of a session's requests: a process's
//! output, or an event stream that belongs to no request.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc};
use tokio_util::sync::CancellationToken;
use tollgate_tool::Change;

use super::message::{self, Message, Notification, our_id};
use super::wire::Wire;

/// Messages that may wait for one request before the channel is no longer read.
const MAILBOX_MESSAGES: usize = 32;

pub(super) struct Switchboard {
    /// By request id, so the newest is last.
    lines: Mutex<BTreeMap<u64, Line>>,
    /// Those who watch resources in this session.
    watchers: Mutex<Vec<mpsc::Sender<Change>>>,
    /// All who watch the connector's lists.
    lists: Option<broadcast::Sender<Change>>,
    why_closed: OnceLock<String>,
    closed: CancellationToken,
}

struct Line {
    mailbox: mpsc::Sender<Message>,
    has_caller: bool,
}

/// One request's share of the channel. It ends when the session does.
pub(super) struct Mailbox<'a> {
    pub(super) messages: mpsc::Receiver<Message>,
    board: &'a Switchboard,
    id: u64,
}

impl Drop for Mailbox<'_> {
    fn drop(&mut self) {
        self.board.lines.lock().remove(&self.id);
    }
}

impl Switchboard {
    pub(super) fn new(lists: Option<broadcast::Sender<Change>>) -> Arc<Self> {
        Arc::new(Self {
            lines: Mutex::default(),
            watchers: Mutex::default(),
            lists,
            why_closed: OnceLock::new(),
            closed: CancellationToken::new(),
        })
    }

    pub(super) fn connect(&self, id: u64, has_caller: bool) -> Mailbox<'_> {
        let (mailbox, messages) = mpsc::channel(MAILBOX_MESSAGES);
        let mut lines = self.lines.lock();
        if self.why_closed().is_none() {
            lines.insert(id, Line { mailbox, has_caller });
        }
        Mailbox { messages, board: self, id }
    }

    pub(super) fn add_watcher(&self, watcher: mpsc::Sender<Change>) {
        let mut watchers = self.watchers.lock();
        watchers.retain(|other| !other.is_closed() && !other.same_channel(&watcher));
        watchers.push(watcher);
    }

    pub(super) fn announce(&self, change: Change) {
        if matches!(change, Change::Updated(_)) {
            for watcher in &*self.watchers.lock() {
                // A watcher that is far behind misses it.
                let _ = watcher.try_send(change.clone());
            }
        } else if let Some(lists) = &self.lists {
            let _ = lists.send(change);
        }
    }

    pub(super) async fn route(&self, message: Message, wire: &Wire) {
        let mailbox = match &message {
            Message::Answer(id, _) => self.mailbox(*id),
            Message::Request(..) => self.newest_call(),
            Message::Notification(notification) => match addressee(notification) {
                Some(id) => self.mailbox(Some(id)),
                None => match notification.change() {
                    Some(change) => return self.announce(change),
                    None => self.newest_call(),
                },
            },
        };
        let undelivered = match mailbox {
            Some(mailbox) => mailbox.send(message).await.err().map(|returned| returned.0),
            None => Some(message),
        };
        if let Some(Message::Request(id, question)) = undelivered {
            let _ = wire.tell(message::response(&id, message::own_answer(&question))).await;
        }
    }

    fn mailbox(&self, id: Option<u64>) -> Option<mpsc::Sender<Message>> {
        Some(self.lines.lock().get(&id?)?.mailbox.clone())
    }

    /// Logs and questions do not say which request they belong to. All are the same caller's.
    fn newest_call(&self) -> Option<mpsc::Sender<Message>> {
        Some(self.lines.lock().values().rfind(|line| line.has_caller)?.mailbox.clone())
    }

    /// Runs `task` for as long as the session lasts.
    pub(super) fn attend(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(task));
    }

    pub(super) fn close(&self, why: impl Into<String>) {
        self.why_closed.get_or_init(|| why.into());
        self.lines.lock().clear();
        self.closed.cancel();
    }

    pub(super) fn why_closed(&self) -> Option<&str> {
        self.why_closed.get().map(String::as_str)
    }

    pub(super) async fn closed(&self) {
        self.closed.cancelled().await;
    }
}

/// The request of ours that a notification names.
fn addressee(Notification { params, .. }: &Notification) -> Option<u64> {
    our_id(&params["progressToken"])
        .or_else(|| our_id(&params["_meta"]["io.modelcontextprotocol/subscriptionId"]))
}
