//! The object store. A pack lies at `workspaces/ACCOUNT/DIGEST/EPOCH-RANDOM`.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig};
use tollgate_model::{AccountId, WorkspaceId};
use url::Url;

use crate::Error;
use crate::format::PackId;

/// A call may be waiting, so a request is not retried for the library's three minutes.
const RETRY_FOR: Duration = Duration::from_secs(10);
const MAX_RETRIES: usize = 5;

/// A folder of an object store.
#[derive(Clone)]
pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    folder: Path,
}

impl Bucket {
    /// `s3://` takes its settings from the `AWS_*` variables. Nothing is sent yet.
    pub fn open(url: &Url) -> Result<Self, Error> {
        let (store, prefix): (Arc<dyn ObjectStore>, _) = match url.scheme() {
            "s3" => (Arc::new(s3(url).build()?), url.path()),
            "file" => {
                let folder = url.to_file_path().map_err(|()| Error::Address)?;
                std::fs::create_dir_all(&folder)?;
                (Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true)), "")
            }
            _ => return Err(Error::Address),
        };
        let prefix = Path::from_url_path(prefix).map_err(|_| Error::Address)?;
        Ok(Self { store, folder: prefix.join("workspaces") })
    }

    /// Proves that objects can be written and deleted.
    pub async fn check(&self) -> Result<(), Error> {
        let probe = self.folder.clone().join(format!(".probe-{:016x}", rand::random::<u64>()));
        self.store.put(&probe, Bytes::from_static(b"probe").into()).await?;
        Ok(self.store.delete(&probe).await?)
    }

    pub(crate) fn of_account(&self, account: &AccountId) -> Self {
        self.below(account.as_str())
    }

    pub(crate) fn of_workspace(&self, workspace: &WorkspaceId) -> Self {
        self.of_account(&workspace.account).below(&workspace.digest())
    }

    fn below(&self, name: &str) -> Self {
        Self { store: self.store.clone(), folder: self.folder.clone().join(name) }
    }

    fn path(&self, PackId { epoch, random }: PackId) -> Path {
        self.folder.clone().join(format!("{epoch:016x}-{random:016x}"))
    }

    pub(crate) async fn put(self, pack: PackId, bytes: Vec<u8>) -> Result<(), Error> {
        self.store.put(&self.path(pack), bytes.into()).await?;
        Ok(())
    }

    pub(crate) async fn get(self, pack: PackId, range: Range<u64>) -> Result<Bytes, Error> {
        Ok(self.store.get_range(&self.path(pack), range).await?)
    }

    /// What a failure leaves is found by a later [`Self::delete_where`].
    pub(crate) async fn discard(&self, packs: Vec<PackId>) {
        if let Err(error) =
            self.delete(packs.into_iter().map(|pack| self.path(pack)).collect()).await
        {
            tracing::warn!(%error, "unused objects will be deleted later");
        }
    }

    /// Deletes the packs at any depth that are `unwanted`.
    pub(crate) async fn delete_where(
        &self,
        unwanted: impl Fn(&PackId) -> bool,
    ) -> Result<(), Error> {
        let pack = |path: &Path| {
            let (epoch, random) = path.filename()?.split_once('-')?;
            let number = |text| u64::from_str_radix(text, 16).ok();
            Some(PackId { epoch: number(epoch)?, random: number(random)? })
        };
        let listed = self.store.list(Some(&self.folder)).map_ok(|object| object.location);
        let mut paths: Vec<_> = listed.try_collect().await?;
        paths.retain(|path| pack(path).is_some_and(|pack| unwanted(&pack)));
        self.delete(paths).await
    }

    async fn delete(&self, paths: Vec<Path>) -> Result<(), Error> {
        let mut deletions = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(deleted) = deletions.next().await {
            match deleted {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

fn s3(url: &Url) -> AmazonS3Builder {
    let retry =
        RetryConfig { max_retries: MAX_RETRIES, retry_timeout: RETRY_FOR, ..Default::default() };
    let builder = AmazonS3Builder::from_env().with_url(url.as_str()).with_retry(retry);
    // An operator who writes an http:// endpoint has asked for plain HTTP.
    match builder.get_config_value(&AmazonS3ConfigKey::Endpoint) {
        Some(endpoint) if endpoint.starts_with("http://") => {
            builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp), "true")
        }
        _ => builder,
    }
}
