//! Gives each sandbox its proxy, and keeps the proxy's rules as its gateway's settings are now.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;
use tollgate_catalog::{Catalog, GatewaySettings, SandboxSettings};
use tollgate_egress::Egress;
use tollgate_egress::proxy::{self, Authority, InvalidRule, Proxy, Rules};
use tollgate_model::{SecretKey, WorkspaceId};
use tollgate_sandbox::{Mount, PROXY_PORT, Sandbox, Spec};

/// What all of a node's proxies share.
pub(super) struct Network {
    egress: Egress,
    /// The process's first signature seeds its generator, which is too slow to delay a start for.
    authority: Arc<LazyLock<Authority, Box<dyn FnOnce() -> Authority + Send>>>,
    trust_folder: PathBuf,
    trust_written: OnceCell<()>,
}

impl Network {
    pub fn new(egress: Egress, secret: &SecretKey, trust_folder: PathBuf) -> Self {
        let secret = secret.clone();
        Self {
            egress,
            authority: Arc::new(LazyLock::new(Box::new(move || Authority::new(&secret)))),
            trust_folder,
            trust_written: OnceCell::new(),
        }
    }

    pub async fn write_trust(&self) -> io::Result<()> {
        let write = || async {
            let (authority, folder) = (self.authority.clone(), self.trust_folder.clone());
            let write = move || {
                std::fs::create_dir_all(&folder).and_then(|()| authority.write_trust(&folder))
            };
            tokio::task::spawn_blocking(write).await?
        };
        self.trust_written.get_or_try_init(write).await.map(drop)
    }

    /// Adds what makes a sandbox's programs use the proxy.
    pub async fn equip(&self, spec: &mut Spec) -> io::Result<()> {
        self.write_trust().await?;
        spec.env.extend(proxy::environment(&self.egress, PROXY_PORT));
        spec.mounts
            .push(Mount { host: self.trust_folder.clone(), inside: proxy::TRUST_FOLDER.into() });
        Ok(())
    }

    /// It allows nothing until it is given rules.
    pub fn serve(&self, sandbox: &Sandbox) -> io::Result<Proxy> {
        let listener = sandbox.take_proxy_listener().ok_or(io::ErrorKind::AddrInUse)?;
        let loopback = sandbox.loopback();
        let inside = move |port| {
            let loopback = loopback.clone();
            async move { loopback.connect(port).await }
        };
        Proxy::start(
            listener,
            self.egress.clone(),
            Authority::clone(&self.authority),
            Rules::default(),
            inside,
        )
    }
}

fn rules(settings: &SandboxSettings) -> Result<Rules, InvalidRule> {
    let mut rules = Rules::new(&settings.network)?;
    for (host, headers) in &settings.credentials {
        headers
            .iter()
            .try_for_each(|(name, value)| rules.add_credential(host, name, value.expose()))?;
    }
    Ok(rules)
}

/// Follows the catalog by itself, since a background job must lose a host without waiting for a call.
pub(super) struct LiveRules {
    follower: Arc<Follower>,
    _task: AbortOnDropHandle<()>,
}

struct Follower {
    proxy: Proxy,
    catalog: Catalog,
    workspace: WorkspaceId,
    applied: Mutex<Option<Arc<GatewaySettings>>>,
}

impl LiveRules {
    pub fn start(proxy: Proxy, catalog: Catalog, workspace: WorkspaceId) -> Self {
        let mut changes = catalog.changes();
        let follower = Arc::new(Follower { proxy, catalog, workspace, applied: Mutex::default() });
        let following = follower.clone();
        let task = tokio::spawn(async move {
            while changes.changed().await.is_ok() {
                following.apply();
            }
        });
        Self { follower, _task: AbortOnDropHandle::new(task) }
    }

    /// For a call, which must see a change that was made just before it.
    pub fn catch_up(&self) {
        self.follower.apply();
    }
}

impl Follower {
    fn apply(&self) {
        let mut applied = self.applied.lock();
        let (snapshot, WorkspaceId { account, gateway, .. }) =
            (self.catalog.snapshot(), &self.workspace);
        let now =
            snapshot.gateway(account.as_str(), gateway.as_str()).map(|gateway| &gateway.settings);
        if now.map(Arc::as_ptr) == applied.as_ref().map(Arc::as_ptr) {
            return;
        }
        let rules = now.map(|settings| rules(&settings.sandbox)).transpose().inspect_err(|error| {
            tracing::warn!(%account, %gateway, %error, "a gateway's sandboxes can reach no host");
        });
        self.proxy.set_rules(rules.ok().flatten().unwrap_or_default());
        *applied = now.cloned();
    }
}
