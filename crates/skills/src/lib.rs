//! Skills: folders of instructions and scripts that every sandbox sees under `/mnt/skills`.
//! Ours ship in the binary, and an account can add its own.
#![forbid(unsafe_code)]

mod archive;
mod bundled;
mod libraries;
mod manifest;
mod pip;
mod tree;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use bytes::Bytes;
use parking_lot::Mutex;
use tollgate_model::AccountId;
use tollgate_tool::{Call, Failure};

pub use archive::MAX_ARCHIVE_BYTES;
pub use bundled::bundled;
pub use manifest::Skill;
pub use pip::Python;

use crate::libraries::Libraries;

pub const MAX_SKILLS_PER_ACCOUNT: usize = 100;

const PUBLIC: &str = "/mnt/skills/public";
const USER: &str = "/mnt/skills/user";
const LIBRARIES: &str = "/mnt/skills/python";

#[derive(Debug, thiserror::Error)]
pub enum SkillError {
    /// The sender's to correct. Nothing was changed.
    #[error("{0}")]
    Invalid(String),
    #[error("the skill could not be stored: {0}")]
    Io(#[from] io::Error),
}

/// The skills of one node. Clones share them.
#[derive(Clone)]
pub struct Skills(Arc<Folders>);

struct Folders {
    public: PathBuf,
    accounts: PathBuf,
    /// Where a folder is put together, unseen by any sandbox, before it is moved into place.
    staging: PathBuf,
    libraries: Arc<Libraries>,
    /// Held while an account's skills change, so that its limit is exact.
    changing: Mutex<()>,
}

impl Skills {
    /// Writes the bundled skills under `data_dir`, which no other process may be serving from.
    /// A sandbox `image` has its own Python, so it must bring the libraries too.
    pub async fn open(data_dir: &Path, image: Option<&Path>) -> io::Result<Self> {
        Self::with_python(data_dir, image.is_none().then(Python::of_sandboxes)).await
    }

    /// Installs libraries for `python`, or never if there is none.
    pub async fn with_python(data_dir: &Path, python: Option<Python>) -> io::Result<Self> {
        let root = std::path::absolute(data_dir)?.join("skills");
        blocking(move || {
            let [public, accounts, staging, libraries] =
                ["public", "accounts", "staging", "python"].map(|name| root.join(name));
            tree::remove(&staging)?;
            for folder in [&accounts, &staging, &libraries] {
                tree::create_folder(folder)?;
            }
            tree::write(&bundled::skills(), &staging, &public)?;
            tree::write(&bundled::shared_code(), &staging, &libraries.join("shared"))?;
            let libraries = Arc::new(Libraries::new(libraries, staging.clone(), python));
            let changing = Mutex::default();
            Ok(Self(Arc::new(Folders { public, accounts, staging, libraries, changing })))
        })
        .await
    }

    /// The folders to mount read-only in a sandbox of `account`: each one's place on the host,
    /// and inside. Later changes show in sandboxes that are already running.
    pub async fn mounts(&self, account: &AccountId) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        let own = self.folder_of(account);
        let own = blocking(move || tree::create_folder(&own).map(|()| own)).await?;
        let libraries = self.0.libraries.folder.clone();
        let mounts = [(self.0.public.clone(), PUBLIC), (own, USER), (libraries, LIBRARIES)];
        Ok(mounts.map(|(host, inside)| (host, inside.into())).into())
    }

    /// What a sandbox's environment needs for those mounts.
    pub fn env(&self) -> Vec<(String, String)> {
        let path = format!("{LIBRARIES}/shared:{LIBRARIES}/{}", libraries::PACKAGES);
        vec![("PYTHONPATH".into(), path)]
    }

    /// Starts installing the libraries, and does not wait, if a file tool's arguments show that a
    /// skill is being read or a script for them written.
    pub fn anticipate(&self, text: &str) {
        self.0.libraries.anticipate(text);
    }

    /// Installs the libraries first if the command in `text` needs them.
    pub async fn prepare_for(&self, text: &str, call: &Call) -> Result<(), Failure> {
        self.0.libraries.prepare_for(text, call).await
    }

    /// The bundled skills, then the account's own, each in the order of their names.
    pub async fn list(&self, account: &AccountId) -> io::Result<Vec<Skill>> {
        let folders = [(self.0.public.clone(), PUBLIC), (self.folder_of(account), USER)];
        blocking(move || {
            let mut skills = Vec::new();
            for (folder, inside) in folders {
                for name in tree::names(&folder)? {
                    // One that was removed just now is simply not listed.
                    let text =
                        fs::read(folder.join(&name).join(manifest::FILE)).unwrap_or_default();
                    skills.extend(Skill::read(inside, &name, &text).ok());
                }
            }
            Ok(skills)
        })
        .await
    }

    /// Adds or replaces an account's skill from a zip or tar.gz archive, all at once or not at all.
    pub async fn put(
        &self,
        account: &AccountId,
        name: &str,
        archive: Bytes,
    ) -> Result<Skill, SkillError> {
        let (folders, own, name) = (self.0.clone(), self.folder_of(account), name.to_owned());
        blocking(move || {
            let (skill, files) = unpack(&name, &archive)?;
            let _changing = folders.changing.lock();
            let existing = tree::names(&own)?;
            if existing.len() >= MAX_SKILLS_PER_ACCOUNT && !existing.contains(&name) {
                return Err(SkillError::Invalid(format!(
                    "an account can have {MAX_SKILLS_PER_ACCOUNT} skills; delete one first"
                )));
            }
            tree::create_folder(&own)?;
            tree::write(&files, &folders.staging, &own.join(name))?;
            Ok(skill)
        })
        .await
    }

    /// Says whether there was such a skill.
    pub async fn remove(&self, account: &AccountId, name: &str) -> Result<bool, SkillError> {
        manifest::check_name(name)?;
        Ok(self.remove_folder(self.folder_of(account).join(name)).await?)
    }

    pub async fn remove_account(&self, account: &AccountId) -> io::Result<()> {
        self.remove_folder(self.folder_of(account)).await.map(drop)
    }

    async fn remove_folder(&self, folder: PathBuf) -> io::Result<bool> {
        let folders = self.0.clone();
        blocking(move || {
            let _changing = folders.changing.lock();
            tree::remove(&folder)
        })
        .await
    }

    fn folder_of(&self, account: &AccountId) -> PathBuf {
        self.0.accounts.join(account.as_str())
    }
}

/// What [`Skills::put`] would make of an archive, without storing it.
pub fn check(name: &str, archive: &[u8]) -> Result<Skill, SkillError> {
    unpack(name, archive).map(|(skill, _)| skill)
}

fn unpack(name: &str, archive: &[u8]) -> Result<(Skill, tree::Files), SkillError> {
    manifest::check_name(name)?;
    let files = archive::unpack(archive)?;
    Ok((Skill::read(USER, name, &files[Path::new(manifest::FILE)].content)?, files))
}

async fn blocking<T: Send + 'static, E: From<io::Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::from)?
}
