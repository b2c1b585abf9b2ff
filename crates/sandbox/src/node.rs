//! All of one node's sandboxes and workspaces.

use std::io;
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tollgate_model::{AccountId, WorkspaceId};

use crate::launcher::{Blank, Launcher};
use crate::limits::cgroup::Cgroups;
use crate::limits::polling;
use crate::live::Registry;
use crate::pool::Pool;
use crate::workspace::Store;
use crate::{Config, Enforcement, Report, Result, Sandbox, Spec, Unavailable, Workspace};

const BLANKS_IN_STOCK: usize = 8;

/// Opens sandboxes and workspaces. Cheap to clone.
#[derive(Clone)]
pub struct Sandboxes(Arc<Node>);

struct Node {
    launcher: Arc<Launcher>,
    blanks: Arc<Pool<Blank>>,
    registry: Arc<Registry>,
    store: Store,
    report: Report,
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(io::Error::other)??)
}

impl Sandboxes {
    /// Proves with a trial sandbox that isolation works here. `main` must have called
    /// [`crate::enter_if_reexecuted`].
    pub async fn start(config: Config) -> Result<Self, Unavailable> {
        let started = tokio::task::spawn_blocking(move || Node::start(config)).await;
        Ok(Self(Arc::new(started.map_err(Unavailable::isolation)??)))
    }

    /// Whether a data folder has ever had a workspace. It works where sandboxes do not.
    pub fn has_workspaces(data_dir: &std::path::Path) -> bool {
        data_dir.join("workspaces/accounts").exists()
    }

    pub fn report(&self) -> &Report {
        &self.0.report
    }

    /// Starts a new sandbox on a workspace, which is created or resized as needed.
    pub async fn open(&self, id: &WorkspaceId, spec: &Spec) -> Result<Sandbox> {
        // One that is on its way out may still be writing, and would keep the image from a resize.
        self.0.registry.stop(|live| !live.is_alive() && live.owner.as_ref() == Some(id)).await;
        self.launch(Some(id.clone()), spec.clone()).await
    }

    /// Starts a sandbox whose home and outputs are in memory, and end with it.
    pub async fn throwaway(&self, spec: &Spec) -> Result<Sandbox> {
        self.launch(None, spec.clone()).await
    }

    async fn launch(&self, id: Option<WorkspaceId>, spec: Spec) -> Result<Sandbox> {
        let node = self.0.clone();
        let (blank, spec, workspace) = blocking(move || {
            let workspace =
                id.as_ref().map(|id| node.store.open_sized(id, spec.disk_mb)).transpose()?;
            let mut blank = node.blanks.take()?;
            if !blank.is_waiting() {
                blank = node.launcher.prepare()?;
            }
            if let Err(error) = node.launcher.claim(&mut blank, &spec, workspace.as_ref()) {
                blank.discard();
                return Err(error);
            }
            Ok((blank, spec, id.zip(workspace)))
        })
        .await?;
        let Blank { agent, pidfd, procfs, proxy_listener, cgroup } = blank;
        let live = self.0.registry.adopt((pidfd, procfs, cgroup), spec, workspace)?;
        Ok(Sandbox::new(live, agent.into_link()?, proxy_listener, self.0.launcher.host_ids))
    }

    /// A workspace's files, whether or not a sandbox is using them. A new one gets `disk_mb`.
    pub async fn workspace(&self, id: &WorkspaceId, disk_mb: u64) -> Result<Workspace> {
        let (node, id) = (self.0.clone(), id.clone());
        blocking(move || node.store.open_or_create(&id, disk_mb)).await
    }

    pub async fn existing_workspace(&self, id: &WorkspaceId) -> Result<Option<Workspace>> {
        let (node, id) = (self.0.clone(), id.clone());
        blocking(move || node.store.open_existing(&id)).await
    }

    pub async fn workspaces(&self) -> Result<Vec<WorkspaceId>> {
        let node = self.0.clone();
        blocking(move || node.store.list()).await
    }

    /// Stops its sandboxes and deletes its files. One that does not exist is no error.
    pub async fn remove_workspace(&self, id: &WorkspaceId) -> Result<()> {
        self.0.registry.stop(|live| live.owner.as_ref() == Some(id)).await;
        let (node, id) = (self.0.clone(), id.clone());
        blocking(move || node.store.remove(&id)).await
    }

    pub async fn remove_account(&self, account: &AccountId) -> Result<()> {
        let of_account = |owner: &WorkspaceId| owner.account == *account;
        self.0.registry.stop(|live| live.owner.as_ref().is_some_and(of_account)).await;
        let (node, account) = (self.0.clone(), account.clone());
        blocking(move || node.store.remove_account(&account)).await
    }

    /// Stops every sandbox, and returns when no process or cgroup of theirs is left.
    pub async fn shutdown(&self) {
        self.0.registry.stop(|_| true).await;
        let node = self.0.clone();
        let _ = tokio::task::spawn_blocking(move || {
            node.blanks.close();
            node.store.close();
            node.launcher.shut_down();
        })
        .await;
    }
}

impl Node {
    fn start(config: Config) -> Result<Self, Unavailable> {
        // A live sandbox holds several descriptors on the node, and 1,024 is a common default.
        let hard = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard });
        if let Some(image) = config.image.as_ref().filter(|image| !image.join("usr").is_dir()) {
            return Err(Unavailable::new(
                format_args!("the sandbox image {} has no usr folder", image.display()),
                "Name a folder that holds an unpacked root file system",
            ));
        }

        let cgroups = Cgroups::claim();
        let [memory, cpu] = cgroups.enforcement();
        let launcher = Launcher::start(cgroups, config.image.clone());
        let launcher = Arc::new(launcher.map_err(Unavailable::isolation)?);
        let maker = launcher.clone();
        let blanks = Pool::new(BLANKS_IN_STOCK, move || maker.prepare());
        let trial = |mut blank: Blank| {
            let landlock = launcher.claim(&mut blank, &Spec::default(), None);
            blank.discard();
            landlock
        };
        let landlock = blanks.take().and_then(trial).map_err(Unavailable::isolation)?;

        let store = Store::open(&config)?;
        let processes = Enforcement::Hard { by: "a limit on its user namespace" };
        let report = Report { memory, cpu, processes, disk: store.enforcement(), landlock };
        let registry = Arc::new(Registry::default());
        polling::start(&registry, &report, store.floor()).map_err(Unavailable::isolation)?;
        Ok(Self { launcher, blanks, registry, store, report })
    }
}
