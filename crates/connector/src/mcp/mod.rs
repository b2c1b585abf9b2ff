//! An MCP server as an upstream.
//!
//! A request finds its caller's [`session`] in the [`table`], or the [`dialer`] opens one. It is
//! written by [`request`], travels over a [`wire`], and a [`conversation`] relays what the server
//! says until the answer comes.

mod abilities;
mod conversation;
mod dialer;
mod events;
mod http;
mod listing;
mod message;
mod mirror;
mod request;
mod session;
mod stdio;
mod streams;
mod switchboard;
mod table;
mod upstream;
mod watch;
mod wire;

pub(crate) use message::method_not_found;
pub(crate) use request::Request;
pub(crate) use upstream::Upstream;
