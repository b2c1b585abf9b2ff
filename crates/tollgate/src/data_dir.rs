//! The data folder, and the small files that a node keeps at its top.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::settings::variable;

pub const SECRET_KEY_FILE: &str = "secret-key";
const MIN_SECRET_CHARS: usize = 32;

pub struct DataDir {
    path: PathBuf,
    /// Held until the process ends.
    _lock: File,
}

pub fn locate(given: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    let path = given.or_else(tollgate_cli::default_data_dir);
    let path = path.context("this user has no data folder: give --data-dir")?;
    Ok(std::path::absolute(path)?)
}

/// Where a single node keeps its store.
pub fn store_in(data_dir: &Path) -> PathBuf {
    data_dir.join("store")
}

impl DataDir {
    pub fn open(path: PathBuf) -> anyhow::Result<Self> {
        let prepare = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            let lock = File::options().create(true).append(true).open(path.join("lock"))?;
            if fs::metadata(&path)?.permissions().mode() & 0o077 != 0 {
                fs::set_permissions(&path, Permissions::from_mode(0o700))?;
            }
            std::io::Result::Ok(lock)
        };
        let lock =
            prepare().with_context(|| format!("cannot use the data folder {}", path.display()))?;
        ensure!(
            lock.try_lock().is_ok(),
            "the data folder {} is in use: another tollgate process has its lock. Stop that one, or give another --data-dir",
            path.display()
        );
        Ok(Self { path, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The secret in the variable `name`, else the one that is kept in `file`.
    pub fn secret(&self, name: &str, file: &str) -> anyhow::Result<String> {
        let secret = match variable(name)? {
            Some(given) => given,
            None => self.kept(file, || hex::encode(rand::random::<[u8; 32]>()))?,
        };
        ensure!(
            secret.chars().count() >= MIN_SECRET_CHARS,
            "{name} must have {MIN_SECRET_CHARS} characters or more"
        );
        Ok(secret)
    }

    /// The text of `file`, which `generate` gives the first time.
    pub fn kept(&self, file: &str, generate: impl FnOnce() -> String) -> anyhow::Result<String> {
        match fs::read_to_string(self.path.join(file)) {
            Ok(text) => Ok(text.trim().into()),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let text = generate();
                self.write(file, &text)?;
                Ok(text)
            }
            Err(error) => Err(error)
                .with_context(|| format!("cannot read {}", self.path.join(file).display())),
        }
    }

    /// Durably, in one step, and for this user alone.
    pub fn write(&self, file: &str, text: &str) -> anyhow::Result<()> {
        let write = || {
            let mut new = tempfile::NamedTempFile::new_in(&self.path)?;
            writeln!(new, "{text}")?;
            new.as_file().sync_all()?;
            new.persist(self.path.join(file))?;
            File::open(&self.path)?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", self.path.join(file).display()))
    }
}
