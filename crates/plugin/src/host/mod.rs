//! What one instance sees of the world: WASI 0.2, with nothing behind it but its grants. Sockets
//! are linked, since toolchains import them unasked, and refuse every use.

mod files;
mod memory;
mod network;
mod request_body;

use std::sync::Arc;

use tollgate_tool::MAX_REPLY_BYTES;
use wasmtime::component::{Linker, ResourceTable};
use wasmtime::{Engine, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

pub use files::Folders;
pub(crate) use files::{Mount, mounts};
use memory::Allowance;
pub(crate) use network::Network;
use network::Outgoing;

/// Open files, streams, requests and the like.
const MAX_HANDLES: usize = 512;
/// One request for random bytes cannot be interrupted.
const MAX_RANDOM_BYTES: u64 = 1 << 20;
/// The first tick may be only an instant away.
const FIRST_SLICE_TICKS: u64 = 2;

pub(crate) struct Host {
    wasi: WasiCtx,
    table: ResourceTable,
    http: WasiHttpCtx,
    outgoing: Outgoing,
    memory: Allowance,
}

/// What one instance is given.
pub(crate) struct Endowment<'a> {
    pub(crate) environment: &'a [(String, String)],
    pub(crate) mounts: Vec<Mount>,
    pub(crate) network: Option<Arc<Network>>,
    pub(crate) memory_bytes: u64,
}

impl Host {
    /// Standard output and error are discarded: a guest may print its secrets there.
    pub(crate) fn store(engine: &Engine, given: Endowment<'_>) -> wasmtime::Result<Store<Self>> {
        let mut wasi = WasiCtxBuilder::new();
        wasi.envs(given.environment)
            .max_random_size(MAX_RANDOM_BYTES)
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            // A guest that has files has a thread of its own.
            .allow_blocking_current_thread(true);
        for mount in given.mounts {
            mount.open(&mut wasi)?;
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        let host = Self {
            wasi: wasi.build(),
            table,
            http: WasiHttpCtx::new(),
            outgoing: Outgoing(given.network),
            memory: Allowance::new(given.memory_bytes),
        };
        let mut store = Store::new(engine, host);
        store.limiter_async(|host| &mut host.memory);
        store.set_hostcall_fuel(2 * MAX_REPLY_BYTES);
        store.set_epoch_deadline(FIRST_SLICE_TICKS);
        store.epoch_deadline_async_yield_and_update(1);
        Ok(store)
    }

    /// Whether the guest asked for more memory than its limit.
    pub(crate) fn ran_out_of_memory(&self) -> bool {
        self.memory.refused
    }
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Host {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.outgoing, table: &mut self.table, ctx: &mut self.http }
    }
}

pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    Ok(linker)
}
