//! The guard and the client, against scripted servers on loopback.

mod bodies;
mod guard;
mod proxy;
mod redirects;
mod sending;
mod server;
