//! Where workspaces lie in the data folder.
//!
//! ```text
//! workspaces/layout                          the version of this layout
//! workspaces/accounts/ACCOUNT/DIGEST/id.json
//! workspaces/accounts/ACCOUNT/DIGEST/image   as root: an ext4 image of the folders
//! workspaces/accounts/ACCOUNT/DIGEST/files/  otherwise: the folders themselves
//! workspaces/scratch/                        what is being made or deleted
//! ```
//!
//! A workspace enters and leaves `accounts` by one rename, so a crash never leaves half of one.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tempfile::TempDir;
use tollgate_model::{AccountId, WorkspaceId};

use super::image::{self, Template};
use super::{Floor, Open, Volume, Workspace, run};
use crate::pool::Pool;
use crate::spec::bytes_of;
use crate::{Config, Enforcement, Limit, Spec, Unavailable};

const LAYOUT: &str = "1\n";
const ID: &str = "id.json";
const IMAGE: &str = "image";
const FILES: &str = "files";
/// How many different disk limits have images made ahead of need.
const MAX_POOLED_SIZES: usize = 8;
const IMAGES_IN_STOCK: usize = 16;
/// How long a resize waits for an image's last user to let go.
const RELEASE_WAIT: Duration = Duration::from_secs(2);

/// Locked while its workspace is being opened, made or removed.
type Slot = Arc<Mutex<Weak<Open>>>;

pub(crate) struct Store {
    accounts: PathBuf,
    scratch: PathBuf,
    floor: Floor,
    uses_images: bool,
    slots: Mutex<HashMap<WorkspaceId, Slot>>,
    /// The most recently used size is last.
    spares: Mutex<Vec<(u64, Arc<Pool<Spare>>)>>,
}

/// A mounted image that no workspace has yet.
struct Spare {
    volume: Volume,
    folder: TempDir,
}

impl Store {
    pub fn open(config: &Config) -> Result<Self, Unavailable> {
        let root = config.data_dir.join("workspaces");
        let unusable = |error: io::Error| {
            let cause = format!("cannot use {}: {error}", root.display());
            Unavailable::new(cause, "Give this user a data folder of its own that it can write to")
        };
        DirBuilder::new().recursive(true).mode(0o700).create(&root).map_err(unusable)?;
        let lock = File::open(&root).map_err(unusable)?;
        if lock.try_lock().is_err() {
            let cause = format!("another process is using {}", root.display());
            return Err(Unavailable::new(cause, "Stop it, or choose another data folder"));
        }
        let layout = root.join("layout");
        match fs::read_to_string(&layout) {
            Ok(found) if found == LAYOUT => {}
            Ok(found) if !found.is_empty() => {
                let cause = format!(
                    "{} has layout {}, which this build does not know",
                    root.display(),
                    found.trim()
                );
                return Err(Unavailable::new(cause, "Run the newer Tollgate that wrote it"));
            }
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(unusable(error)),
            _ => fs::write(&layout, LAYOUT).map_err(unusable)?,
        }

        let canonical = root.canonicalize().map_err(unusable)?;
        let store = Self {
            accounts: canonical.join("accounts"),
            scratch: canonical.join("scratch"),
            floor: Floor { disk: lock.into(), bytes: bytes_of(config.free_space_floor_mb) },
            uses_images: rustix::process::geteuid().is_root(),
            slots: Mutex::default(),
            spares: Mutex::default(),
        };
        delete(&store.scratch).and_then(|()| fs::create_dir(&store.scratch)).map_err(unusable)?;
        if store.uses_images {
            store.spares(Spec::default().disk_mb).and_then(|pool| pool.prime()).map_err(
                |error| {
                    let fix = "As root, workspaces need loop devices, the right to mount them and \
                           mkfs.ext4 (from e2fsprogs). Provide those, or run as an ordinary user";
                    Unavailable::new(error, fix)
                },
            )?;
        }
        Ok(store)
    }

    pub fn enforcement(&self) -> Enforcement {
        if self.uses_images {
            Enforcement::Hard { by: "an ext4 image for each workspace" }
        } else {
            Enforcement::Polled {
                because: "only root can mount an image for each workspace".into(),
            }
        }
    }

    pub fn floor(&self) -> Floor {
        self.floor.clone()
    }

    pub fn open_existing(&self, id: &WorkspaceId) -> io::Result<Option<Workspace>> {
        self.open_with(id, |folder| self.mount(folder, None))
    }

    pub fn open_or_create(&self, id: &WorkspaceId, disk_mb: u64) -> io::Result<Workspace> {
        self.open_limited(id, disk_mb, None)
    }

    /// Also brings an existing image to the limit's size, unless something is using it.
    pub fn open_sized(&self, id: &WorkspaceId, disk_mb: u64) -> io::Result<Workspace> {
        self.open_limited(id, disk_mb, Some(disk_mb))
    }

    fn open_limited(
        &self,
        id: &WorkspaceId,
        disk_mb: u64,
        resize: Option<u64>,
    ) -> io::Result<Workspace> {
        let open = |folder: &Path| match self.mount(folder, resize)? {
            None => self.create(id, folder, disk_mb).map(Some),
            found => Ok(found),
        };
        let workspace = self.open_with(id, open)?.ok_or(ErrorKind::NotFound)?;
        workspace.0.disk_mb.store(disk_mb, Relaxed);
        Ok(workspace)
    }

    fn open_with(
        &self,
        id: &WorkspaceId,
        open: impl FnOnce(&Path) -> io::Result<Option<Volume>>,
    ) -> io::Result<Option<Workspace>> {
        let slot = self.slot(id);
        let mut slot = slot.lock();
        if let Some(open) = slot.upgrade() {
            return Ok(Some(Workspace(open)));
        }
        let folder = self.folder(id);
        let Some(volume) = open(&folder)? else { return Ok(None) };
        // It is not synced when it is first written, so a power cut can leave it empty.
        if !fs::metadata(folder.join(ID)).is_ok_and(|file| file.len() > 0) {
            write_id(&folder, id)?;
        }
        let workspace = Workspace::new(volume, self.floor());
        *slot = Arc::downgrade(&workspace.0);
        Ok(Some(workspace))
    }

    fn slot(&self, id: &WorkspaceId) -> Slot {
        let mut slots = self.slots.lock();
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.lock().strong_count() > 0);
        }
        slots.entry(id.clone()).or_default().clone()
    }

    fn folder(&self, id: &WorkspaceId) -> PathBuf {
        self.accounts.join(id.account.as_str()).join(id.digest())
    }

    fn mount(&self, folder: &Path, resize: Option<u64>) -> io::Result<Option<Volume>> {
        if !fs::exists(folder)? {
            return Ok(None);
        }
        let path = folder.join(if self.uses_images { IMAGE } else { FILES });
        if !fs::exists(&path)? {
            let maker = if self.uses_images { "an ordinary user" } else { "root" };
            return Err(io::Error::other(format!(
                "this workspace was made by a node that ran as {maker}; run the node that way again"
            )));
        }
        let volume = match resize {
            _ if !self.uses_images => Volume::folder(path),
            Some(mb) if fs::metadata(&path)?.len() != image::length(mb) && is_released(&path)? => {
                image::resize(&path, mb, &self.scratch)
            }
            _ => Volume::image(&path),
        }?;
        volume.furnish()?;
        Ok(Some(volume))
    }

    fn create(&self, id: &WorkspaceId, folder: &Path, disk_mb: u64) -> io::Result<Volume> {
        if self.floor.is_reached() {
            return Err(io::Error::new(ErrorKind::StorageFull, Limit::FreeSpace.to_string()));
        }
        let (made, image) = if self.uses_images {
            let Spare { volume, folder } = self.spares(disk_mb)?.take()?;
            (folder, Some(volume))
        } else {
            let made = tempfile::tempdir_in(&self.scratch)?;
            fs::create_dir(made.path().join(FILES))?;
            Volume::folder(made.path().join(FILES))?.furnish()?;
            (made, None)
        };
        write_id(made.path(), id)?;
        fs::create_dir_all(self.accounts.join(id.account.as_str()))?;
        fs::rename(made.path(), folder)?;
        let _moved = made.keep();
        image.map_or_else(|| Volume::folder(folder.join(FILES)), Ok)
    }

    fn spares(&self, disk_mb: u64) -> io::Result<Arc<Pool<Spare>>> {
        let mut pools = self.spares.lock();
        let pool = match pools.iter().position(|(size, _)| *size == disk_mb) {
            Some(index) => pools.remove(index).1,
            None => {
                let (template, scratch) =
                    (Template::format(disk_mb, &self.scratch)?, self.scratch.clone());
                Pool::new(IMAGES_IN_STOCK, move || {
                    let folder = tempfile::tempdir_in(&scratch)?;
                    let volume = template.create(&folder.path().join(IMAGE))?;
                    volume.furnish()?;
                    Ok(Spare { volume, folder })
                })
            }
        };
        if pools.len() == MAX_POOLED_SIZES {
            pools.remove(0);
        }
        pools.push((disk_mb, pool.clone()));
        Ok(pool)
    }

    pub fn list(&self) -> io::Result<Vec<WorkspaceId>> {
        let mut ids = Vec::new();
        if !fs::exists(&self.accounts)? {
            return Ok(ids);
        }
        for folder in walkdir::WalkDir::new(&self.accounts).min_depth(2).max_depth(2) {
            let path = folder?.path().join(ID);
            match fs::read(&path).and_then(|text| Ok(serde_json::from_slice(&text)?)) {
                Ok(id) => ids.push(id),
                Err(error) => {
                    tracing::warn!(%error, path = %path.display(), "a workspace is not listed")
                }
            }
        }
        Ok(ids)
    }

    pub fn remove(&self, id: &WorkspaceId) -> io::Result<()> {
        let slot = self.slot(id);
        let mut slot = slot.lock();
        *slot = Weak::new();
        self.throw_away(&self.folder(id))
    }

    pub fn remove_account(&self, account: &AccountId) -> io::Result<()> {
        let removed = self.throw_away(&self.accounts.join(account.as_str()));
        self.slots.lock().retain(|id, _| id.account != *account);
        removed
    }

    fn throw_away(&self, folder: &Path) -> io::Result<()> {
        let bin = self.scratch.join(format!("removed-{:016x}", rand::random::<u64>()));
        match fs::rename(folder, &bin) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            moved => moved.and_then(|()| delete(&bin)),
        }
    }

    /// Gives up the spare images, and lets another node have the data folder.
    pub fn close(&self) {
        self.spares.lock().drain(..).for_each(|(_, pool)| pool.close());
        let _ = self.floor.disk.unlock();
    }
}

fn write_id(folder: &Path, id: &WorkspaceId) -> io::Result<()> {
    fs::write(folder.join(ID), serde_json::to_vec(id)?)
}

/// Whether no loop device has the image, or none does after a short wait.
fn is_released(image: &Path) -> io::Result<bool> {
    let (file, give_up) = (File::open(image)?, Instant::now() + RELEASE_WAIT);
    while file.try_lock().is_err() {
        if Instant::now() > give_up {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    file.unlock().map(|()| true)
}

/// Deletes a tree that no sandbox is using. A sandbox may have taken its own rights to a folder
/// away, or nested folders deeply enough to overflow the stack of `remove_dir_all`.
fn delete(tree: &Path) -> io::Result<()> {
    if !fs::exists(tree)? || fs::remove_dir(tree).is_ok() {
        return Ok(());
    }
    let remove = || run(Command::new("rm").arg("-rf").arg(tree));
    remove().or_else(|_| {
        run(Command::new("chmod").args(["-R", "u+rwX"]).arg(tree)).and_then(|()| remove())
    })
}
