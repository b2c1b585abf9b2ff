//! The admin API through its router, over a real store, catalog and ledger.

mod accounts;
mod billing;
mod capabilities;
mod connect;
mod description;
mod gateways;
mod harness;
mod identity;
mod summaries;
mod workers;
