//! Telemetry is set up once in a process, from its environment. So these tests run this binary
//! again as the server, and look at what it logs and what a collector receives.

mod collector;
mod export;
mod metrics;
