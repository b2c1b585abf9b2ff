//! One version of a plugin, ready to call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use tollgate_telemetry::metrics;
use tollgate_tool::{Arguments, Call, Failure, Reply, Tool};
use wasmtime::component::{Component, InstancePre, Val};
use wasmtime::{Store, Trap};
use wasmtime_wasi::I32Exit;

use crate::host::{self, Endowment, Host, Mount, Network};
use crate::interface::{self, Docs, Export};
use crate::runtime::{Halted, Job, Pace, Runtime, SLOT_BYTES, Share};
use crate::upload::Upload;
use crate::{Folders, Grants, PluginError, Skipped};

const WASM_PAGE_BYTES: u64 = 64 << 10;

/// A call holds on to it, and so finishes on its own version whatever is uploaded meanwhile.
pub struct Plugin {
    runtime: Arc<Runtime>,
    linked: InstancePre<Host>,
    exports: Vec<(Export, Pace)>,
    by_name: foldhash::HashMap<String, usize>,
    pub(crate) skipped: Vec<Skipped>,
    pub(crate) grants: Arc<Grants>,
    environment: Vec<(String, String)>,
}

impl Plugin {
    pub(crate) fn link(
        runtime: Arc<Runtime>,
        component: &Component,
        docs: &Docs,
        Upload { grants, environment, .. }: Upload,
    ) -> Result<Self, PluginError> {
        let linked = (runtime.linker.instantiate_pre(component))
            .map_err(|error| PluginError::Import(format!("the {error:#}")))?;
        let pages = component.resources_required().and_then(|it| it.max_initial_memory_size);
        let needs = pages.unwrap_or(0).saturating_mul(WASM_PAGE_BYTES);
        if needs > grants.memory_bytes {
            return Err(PluginError::Memory { needs, limit: grants.memory_bytes });
        }
        let (exports, skipped) = interface::read(component, docs, &grants)?;
        let names = exports.iter().map(|export| export.tool.spec.name.clone());
        Ok(Self {
            runtime,
            linked,
            by_name: names.zip(0..).collect(),
            exports: exports.into_iter().map(|export| (export, Pace::new())).collect(),
            skipped,
            grants: Arc::new(grants),
            environment,
        })
    }

    pub(crate) fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.exports.iter().map(|(export, _)| &export.tool)
    }

    pub(crate) fn code_bytes(&self) -> usize {
        let image = self.linked.component().image_range();
        image.end.addr() - image.start.addr()
    }

    /// Runs `tool` in a fresh instance. A tool that `needs_workspace` needs `folders`. Dropping the
    /// future halts the guest too, but only `call.stop` waits until it has ended.
    pub async fn call(
        self: &Arc<Self>,
        tool: &str,
        arguments: &Arguments,
        call: &Call,
        folders: Option<&Folders>,
    ) -> Result<Reply, Failure> {
        let unknown = || Failure::broke("unknown_tool", format!("The plugin has no tool {tool}"));
        let position = *self.by_name.get(tool).ok_or_else(unknown)?;
        let (export, pace) = &self.exports[position];
        let arguments = export.signature.arguments(arguments)?;
        let timeout = Duration::from_millis(self.grants.timeout_ms);
        let slots = self.slots(call, timeout).await?;
        let mounts = host::mounts(&self.grants.folders, folders).map_err(no_files)?;
        let network = self.grants.network().then(|| {
            let (egress, grants) = (self.runtime.egress.clone(), self.grants.clone());
            Arc::new(Network::new(egress, grants, call))
        });

        call.start();
        let job = Job {
            account: call.account.clone(),
            deadline: Instant::now() + timeout,
            blocks: !mounts.is_empty(),
            work: Box::pin(self.clone().run(position, arguments, mounts, network.clone(), slots)),
        };
        let ended = match self.runtime.lanes.run(job, pace, &call.stop).await {
            Ok(ended) => ended,
            Err(Halted::Stopped) => Err(Failure::Stopped),
            Err(Halted::TimedOut) => {
                let limit = humantime::format_duration(timeout);
                Err(Failure::broke("plugin_timeout", format!("The plugin timed out after {limit}")))
            }
            Err(Halted::Broke(error)) => Err(PluginError::unavailable(error).into()),
        };
        match network {
            // Whatever the guest made of it, only this tells the caller not to simply retry.
            Some(network) if network.lost_an_answer().await && ended != Err(Failure::Stopped) => {
                let how = ended.err().map(|failure| format!(". {failure}")).unwrap_or_default();
                Err(Failure::answer_lost(format!(
                    "The plugin sent a request that can have an effect, and got no whole answer{how}"
                )))
            }
            _ => ended,
        }
    }

    /// Room for one more instance, for which a call waits as long as it might have run.
    async fn slots(&self, call: &Call, patience: Duration) -> Result<Share, Failure> {
        if call.stop.is_cancelled() {
            return Err(Failure::Stopped);
        }
        let count = self.grants.memory_bytes.div_ceil(SLOT_BYTES) as u32;
        if let Some(slots) = self.runtime.instances.try_take(&call.account, count) {
            return Ok(slots);
        }
        let busy = || {
            metrics::queue_refused("plugin_instances");
            Failure::broke("plugin_busy", "Too many plugin calls are running; try again later")
        };
        if self.runtime.is_full_for(&call.account) {
            return Err(busy());
        }
        let wait =
            tokio::time::timeout(patience, self.runtime.instances.take(&call.account, count));
        Box::pin(call.stop.run_until_cancelled(wait))
            .await
            .ok_or(Failure::Stopped)?
            .map_err(|_| busy())
    }

    async fn run(
        self: Arc<Self>,
        position: usize,
        arguments: Vec<Val>,
        mounts: Vec<Mount>,
        network: Option<Arc<Network>>,
        _slots: Share,
    ) -> Result<Reply, Failure> {
        let (export, _) = &self.exports[position];
        let memory_bytes = self.grants.memory_bytes;
        let given = Endowment { environment: &self.environment, mounts, network, memory_bytes };
        let mut store = Host::store(self.linked.engine(), given).map_err(no_files)?;
        let mut result = export.signature.has_result().then_some(Val::Bool(false));
        let called = async {
            let instance = self.linked.instantiate_async(&mut store).await?;
            let function = instance.get_func(&mut store, export.index).expect("it is exported");
            function.call_async(&mut store, &arguments, result.as_mut_slice()).await
        };
        called.await.map_err(|error| self.explain(&error, &store))?;
        drop(store);
        export.signature.reply(result)
    }

    fn explain(&self, error: &wasmtime::Error, store: &Store<Host>) -> Failure {
        if store.data().ran_out_of_memory() {
            let limit = ByteSize(self.grants.memory_bytes);
            let message = format!("The plugin needed more memory than its limit of {limit}");
            return Failure::broke("plugin_memory", message);
        }
        let message = match (error.downcast_ref::<Trap>(), error.downcast_ref::<I32Exit>()) {
            (Some(trap), _) => format!("The plugin crashed: {trap}"),
            (_, Some(I32Exit(code))) => {
                format!("The plugin exited with {code} instead of returning")
            }
            _ => format!("The plugin crashed: {}", error.root_cause()),
        };
        Failure::broke("plugin_trap", message)
    }
}

fn no_files(cause: impl std::fmt::Display) -> Failure {
    Failure::broke(
        "workspace_unavailable",
        format!("The plugin's folders cannot be opened: {cause}"),
    )
}
