//! Idle connections, kept apart by origin and by the reach that they were opened under.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use http::uri::{Authority, Scheme};
use http::{HeaderMap, HeaderName, Uri};
use parking_lot::Mutex;

use crate::connection::Connection;
use crate::{ConnectError, Permit, Reach};

const MAX_IDLE_PER_ORIGIN: usize = 256;
const MAX_IDLE: usize = 4096;
/// A request that crosses the server's hang-up is lost. Node, uvicorn and Apache hang up after
/// five seconds, so we leave first unless the server names its own time.
const DEFAULT_IDLE_TIME: Duration = Duration::from_secs(4);
const MAX_IDLE_TIME: Duration = Duration::from_secs(60);
const SWEEP_EVERY: Duration = Duration::from_secs(2);

static KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    reach: Reach,
    pub(crate) secure: bool,
    pub(crate) authority: Authority,
}

impl Origin {
    pub(crate) fn of(uri: &Uri, reach: Reach) -> Result<Self, ConnectError> {
        let secure = uri.scheme() == Some(&Scheme::HTTPS);
        match uri.authority() {
            Some(authority) if authority.as_str().contains('@') => {
                Err(ConnectError::Url("must not hold a user name or password; use a header"))
            }
            Some(authority) if secure || uri.scheme() == Some(&Scheme::HTTP) => {
                Ok(Self { reach, secure, authority: authority.clone() })
            }
            _ => Err(ConnectError::Url("must start with http:// or https://")),
        }
    }

    pub(crate) fn port(&self) -> Result<u16, ConnectError> {
        match &self.authority.as_str()[self.authority.host().len()..] {
            "" | ":" => Ok(if self.secure { 443 } else { 80 }),
            _ => self.authority.port_u16().ok_or(ConnectError::Url("has an invalid port")),
        }
    }
}

#[derive(Default)]
pub(crate) struct Pool(Mutex<Shelves>);

#[derive(Default)]
struct Shelves {
    /// The most recently used is last.
    by_origin: HashMap<Origin, Vec<Idle>>,
    count: usize,
    swept: bool,
}

struct Idle {
    connection: Box<Connection>,
    until: Instant,
}

impl Pool {
    /// A connection that is still open, to an address that the permit grants.
    pub(crate) fn take(&self, origin: &Origin, permit: Permit<'_>) -> Option<Box<Connection>> {
        loop {
            let mut idle = {
                let mut shelves = self.0.lock();
                let shelf = shelves.by_origin.get_mut(origin)?;
                let at = shelf.iter().rposition(|idle| permit.grants(idle.connection.peer))?;
                let idle = shelf.remove(at);
                shelves.count -= 1;
                idle
            };
            if Instant::now() < idle.until && idle.connection.is_alive() {
                return Some(idle.connection);
            }
        }
    }
}

/// A connection in use, and its way back to the pool. Dropping it closes the connection.
pub(crate) struct Lease {
    pub(crate) connection: Box<Connection>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) origin: Origin,
    pub(crate) idle_time: Duration,
}

impl Lease {
    pub(crate) fn release(self) {
        let Self { mut connection, pool, origin, idle_time } = self;
        if !connection.is_idle() {
            return;
        }
        let until = Instant::now() + idle_time;
        let shelves = &mut *pool.0.lock();
        let shelf = shelves.by_origin.entry(origin).or_default();
        if shelves.count < MAX_IDLE && shelf.len() < MAX_IDLE_PER_ORIGIN {
            shelf.push(Idle { connection, until });
            shelves.count += 1;
        }
        if !std::mem::replace(&mut shelves.swept, true) {
            tokio::spawn(sweep(Arc::downgrade(&pool)));
        }
    }
}

/// How long the connection that carried this response may stay idle.
pub(crate) fn idle_time(headers: &HeaderMap) -> Duration {
    let announced = || {
        let mut settings = headers.get(&KEEP_ALIVE)?.to_str().ok()?.split(',');
        settings.find_map(|setting| setting.trim().strip_prefix("timeout="))?.parse().ok()
    };
    announced().map_or(DEFAULT_IDLE_TIME, |seconds| {
        Duration::from_secs(seconds).min(MAX_IDLE_TIME) * 4 / 5
    })
}

/// Closes connections as their time runs out, until none is left.
async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(pool) = pool.upgrade() else { return };
        let now = Instant::now();
        // Declared before the lock, so that the sockets close after it is released.
        let mut expired = Vec::new();
        let mut shelves = pool.0.lock();
        shelves.by_origin.retain(|_, shelf| {
            expired.extend(shelf.extract_if(.., |idle| idle.until <= now));
            !shelf.is_empty()
        });
        shelves.count -= expired.len();
        if shelves.count == 0 {
            shelves.swept = false;
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_is_given_up_before_its_server_would_close_it() {
        let time = |value: &str| {
            idle_time(&HeaderMap::from_iter([(KEEP_ALIVE.clone(), value.parse().unwrap())]))
        };
        assert_eq!(time("max=100, timeout=1"), Duration::from_millis(800));
        assert_eq!(time("timeout=18446744073709551615"), Duration::from_secs(48));
        assert_eq!(time("soon"), DEFAULT_IDLE_TIME);
    }
}
