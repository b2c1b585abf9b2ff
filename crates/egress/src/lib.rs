//! The one guarded way out to the network. Every connection that a tenant can aim is judged on
//! the address that it really goes to, and every failed request says whether it can have left.
#![forbid(unsafe_code)]

mod address;
mod body;
mod client;
mod connection;
mod dial;
mod guard;
mod pool;
pub mod proxy;
mod read;
mod redirect;
mod resolver;
mod rounds;
mod socket;
mod write;

use std::sync::Arc;

use ipnet::IpNet;
use tokio::sync::OnceCell;

pub use address::{AddressClass, classify};
pub use body::{Body, ResponseBody};
pub use client::SendError;
pub use dial::ConnectError;
pub use guard::{Permit, Reach};
pub use read::{BodyError, read_body, read_prefix};
pub use redirect::{MAX_REDIRECTS, Redirects};
pub use rounds::{Part, Rounds};
pub use write::poll_write_parts;

/// The guard, and the HTTP connections that have passed it. Clones share both.
#[derive(Clone)]
pub struct Egress {
    allow: Arc<[IpNet]>,
    tls: Arc<OnceCell<Arc<rustls::ClientConfig>>>,
    pool: Arc<pool::Pool>,
    resolver: Arc<resolver::Resolver>,
}

impl Egress {
    /// `allow` lists the ranges that tenants may reach although they are not public.
    pub fn new(allow: Vec<IpNet>) -> Self {
        Self {
            allow: allow.into(),
            tls: Arc::default(),
            pool: Arc::default(),
            resolver: Arc::default(),
        }
    }

    /// Trusts these authorities in place of the system's.
    pub fn trusting(allow: Vec<IpNet>, roots: rustls::RootCertStore) -> Self {
        Self { tls: Arc::new(dial::tls_config(roots).into()), ..Self::new(allow) }
    }
}
