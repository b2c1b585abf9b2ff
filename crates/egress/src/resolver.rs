//! Looking names up. The system's resolver blocks a thread for as long as it likes, so all who want
//! one name share one look-up: a flood of calls to a dead domain then holds a single thread.

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;

use foldhash::HashMap;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

type Found = Result<Vec<IpAddr>, String>;

#[derive(Default)]
pub(crate) struct Resolver {
    under_way: Mutex<HashMap<String, Shared<BoxFuture<'static, Found>>>>,
}

impl Resolver {
    pub(crate) async fn resolve(self: &Arc<Self>, host: &str) -> Found {
        if let Ok(address) = host.parse() {
            return Ok(vec![address]);
        }
        let look_up = || {
            let (resolver, host) = (self.clone(), host.to_owned());
            let task = tokio::task::spawn_blocking(move || {
                let found = (host.as_str(), 0).to_socket_addrs();
                resolver.under_way.lock().remove(&host);
                Ok(found.map_err(|error| error.to_string())?.map(|at| at.ip()).collect())
            });
            task.map(|found| found.unwrap_or_else(|error| Err(error.to_string()))).boxed().shared()
        };
        let found = self.under_way.lock().entry(host.into()).or_insert_with(look_up).clone();
        found.await
    }
}
