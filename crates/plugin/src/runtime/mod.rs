//! The WebAssembly engine that all plugins share, and how its work is kept from serving threads.

mod code_cache;
mod lanes;
mod shares;
mod threads;
mod ticker;

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::oneshot;
use tollgate_egress::Egress;
use tollgate_model::AccountId;
use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use crate::PluginError;
use crate::host::{self, Host};
use crate::upload::MAX_MEMORY_BYTES;
use code_cache::CodeCache;
pub(crate) use lanes::{Halted, Job, Lanes, Pace};
pub(crate) use shares::{Share, Shares};

/// An instance takes one slot for each so many bytes of its memory limit.
pub(crate) const SLOT_BYTES: u64 = 128 << 20;
const SLOTS: u32 = 256;
const SLOTS_PER_ACCOUNT: u32 = 32;
/// Those that run, and those that wait for an instance.
const MAX_CALLS_PER_ACCOUNT: usize = 1024;

/// How many uploads are unpacked at once, and how many compiled. An account gets one of each.
const LOADS: u32 = 4;
const LOADER_NICENESS: i32 = 10;

const MEMORIES_PER_PLUGIN: u32 = 4;
const TABLES_PER_PLUGIN: u32 = 16;
const MODULES_PER_PLUGIN: u32 = 256;
const MAX_TABLE_ELEMENTS: usize = 100_000;

pub(crate) struct Runtime {
    pub(crate) linker: Linker<Host>,
    pub(crate) egress: Egress,
    pub(crate) lanes: Arc<Lanes>,
    pub(crate) instances: Shares,
    code: CodeCache,
    /// Apart from compiling, so that code which is on disk never waits behind a long compilation.
    pub(crate) unpacking: Shares,
    pub(crate) compiling: Shares,
}

impl Runtime {
    pub(crate) fn new(cache: PathBuf, egress: Egress) -> wasmtime::Result<Self> {
        let engine = Engine::new(&config())?;
        Ok(Self {
            linker: host::linker(&engine)?,
            egress,
            lanes: Arc::new(Lanes::new(&engine)?),
            instances: Shares::new(SLOTS, SLOTS_PER_ACCOUNT),
            code: CodeCache::new(cache, engine),
            unpacking: Shares::new(LOADS, 1),
            compiling: Shares::new(LOADS, 1),
        })
    }

    pub(crate) fn is_full_for(&self, account: &AccountId) -> bool {
        self.instances.demand(account) >= MAX_CALLS_PER_ACCOUNT
    }

    /// The component, if it was compiled before. Blocks.
    pub(crate) fn compiled(&self, wasm: &[u8]) -> Option<Component> {
        self.code.get(wasm)
    }

    /// Blocks, for up to minutes.
    pub(crate) fn compile(&self, wasm: &[u8]) -> Result<Component, PluginError> {
        // A pool of its own inherits this thread's priority, and shares the cores evenly with other
        // accounts' compilations instead of queueing behind them.
        let pool = rayon::ThreadPoolBuilder::new().build().map_err(PluginError::unavailable)?;
        let component = pool
            .install(|| Component::from_binary(self.linker.engine(), wasm))
            .map_err(|error| PluginError::Component(format!("{error:#}")))?;
        if let Err(error) = self.code.put(wasm, &component) {
            tracing::warn!(%error, "a compiled plugin could not be kept on disk");
        }
        Ok(component)
    }
}

/// Runs `work` on a thread of low priority, once the account's turn in `shares` has come. It keeps
/// the turn until it ends, even if nobody waits for it any more.
pub(crate) async fn in_background<T: Send + 'static>(
    shares: &Shares,
    account: &AccountId,
    work: impl FnOnce() -> Result<T, PluginError> + Send + 'static,
) -> Result<T, PluginError> {
    let turn = shares.take(account, 1).await;
    let (done, result) = oneshot::channel();
    let run = move || {
        let _turn = turn;
        threads::lower_priority(LOADER_NICENESS);
        done.send(work()).ok();
    };
    let thread = std::thread::Builder::new().name("plugin-loader".into());
    thread.spawn(run).map_err(PluginError::unavailable)?;
    result.await.unwrap_or_else(|_| Err(PluginError::Component("it crashed the compiler".into())))
}

fn config() -> Config {
    // What is kept resident is reset by copying, which beats a system call and page faults. Where
    // the kernel cannot say which pages were written, all of it is copied, so less is kept.
    let scans = PoolingAllocationConfig::is_pagemap_scan_available();
    let mut pool = PoolingAllocationConfig::new();
    pool.pagemap_scan(Enabled::Auto)
        .linear_memory_keep_resident(if scans { 2 << 20 } else { 64 << 10 })
        .table_keep_resident(64 << 10)
        .max_unused_warm_slots(32)
        .max_memory_size(MAX_MEMORY_BYTES as usize)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_memories_per_module(MEMORIES_PER_PLUGIN)
        .max_memories_per_component(MEMORIES_PER_PLUGIN)
        .max_tables_per_module(TABLES_PER_PLUGIN)
        .max_tables_per_component(TABLES_PER_PLUGIN)
        .max_core_instances_per_component(MODULES_PER_PLUGIN)
        .max_core_instance_size(4 << 20)
        .max_component_instance_size(8 << 20)
        // Enough for the largest plugin in every slot, so a call that has a slot always starts.
        .total_component_instances(SLOTS)
        .total_stacks(SLOTS)
        .total_gc_heaps(SLOTS)
        .total_memories(SLOTS * (MEMORIES_PER_PLUGIN + 1))
        .total_tables(SLOTS * TABLES_PER_PLUGIN)
        .total_core_instances(SLOTS * MODULES_PER_PLUGIN);
    let mut config = Config::new();
    config
        .allocation_strategy(pool)
        .epoch_interruption(true)
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false);
    config
}
