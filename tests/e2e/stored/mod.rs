//! Data that earlier builds stored, from `tests/fixtures`, which this build must open whole.
//!
//! A node's clock is set back to when its fixture was made, so that nothing in it has expired.

mod contents;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::process::Signal;

use self::contents::{Notes, check, fill};
use crate::support::cluster::ALL_ROLES;
use crate::support::node::Launch;
use crate::support::{Cluster, Node, repository};

/// A new fixture is made this old, so that its test depends on no date from the first day.
const AGE_MILLIS: u64 = 500 * 86_400_000;
const NOTES: &str = "notes.json";
const DUMP: &str = "database.sql";
/// The rest of a data folder is made again when it is missing.
const KEPT: [&str; 4] = ["data/store", "data/workspaces", "data/secret-key", "data/node-id"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    /// Workspaces are folders.
    User,
    /// Workspaces are disk images.
    Root,
    /// A database and an object store.
    Cluster,
}

impl Kind {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn launch(self) -> (Launch, Option<Cluster>) {
        let cluster = (self == Self::Cluster).then(Cluster::new);
        let launch = match &cluster {
            Some(cluster) => {
                let launch = cluster.launch(0, ALL_ROLES);
                let bucket = format!("file://{}", launch.path("bucket").display());
                launch.env("TOLLGATE_OBJECT_STORE", bucket)
            }
            None if self == Self::User => Launch::new().unprivileged(),
            None => Launch::new(),
        };
        (launch, cluster)
    }
}

fn fixtures() -> PathBuf {
    repository().join("tests/fixtures")
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}

fn postgres(cluster: &Cluster, program: &str, dump: &Path) -> Command {
    let mut command = Command::new(cluster.postgres.program(program));
    command.args(["--dbname", &cluster.database_url, "--file"]).arg(dump);
    command
}

async fn start(launch: Launch, millis_behind: u64) -> Node {
    let node = launch.env("TOLLGATE_CLOCK_BEHIND_MS", millis_behind.to_string()).start().await;
    node.ready().await;
    node
}

async fn opens_whole(kind: Kind) {
    let all = std::fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path());
    let ending = format!("-{}.tar.gz", kind.name());
    let own: Vec<_> = all.filter(|path| path.to_str().unwrap().ends_with(&ending)).collect();
    assert!(!own.is_empty());
    for fixture in own {
        println!("{}", fixture.display());
        let (launch, cluster) = kind.launch();
        let (folder, owner) = (launch.folder.path(), launch.folder.path().metadata().unwrap());
        run(Command::new("tar").arg("-xpzf").arg(&fixture).current_dir(folder));
        run(Command::new("chown")
            .args(["-hR", &format!("{}:{}", owner.uid(), owner.gid())])
            .arg(folder));
        if let Some(cluster) = &cluster {
            run(postgres(cluster, "psql", &launch.path(DUMP)).arg("--set=ON_ERROR_STOP=1"));
        }
        let notes: Notes =
            serde_json::from_slice(&std::fs::read(launch.path(NOTES)).unwrap()).unwrap();
        let node = start(launch, now() - notes.made_at - 60_000);
        check(node, &notes, kind != Kind::Cluster).await;
    }
}

#[tokio::test]
async fn an_ordinary_users_stored_data_folder_opens_whole() {
    opens_whole(Kind::User).await;
}

#[tokio::test]
async fn roots_stored_data_folder_opens_whole() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: only root can mount a workspace's image");
    }
    opens_whole(Kind::Root).await;
}

#[tokio::test]
async fn a_stored_postgres_database_and_object_store_open_whole() {
    opens_whole(Kind::Cluster).await;
}

#[tokio::test]
#[ignore = "scripts/make-fixtures runs it"]
async fn make_fixtures() {
    assert!(rustix::process::geteuid().is_root(), "one of the fixtures needs root");
    std::fs::create_dir_all(fixtures()).unwrap();
    for kind in [Kind::User, Kind::Root, Kind::Cluster] {
        let (launch, cluster) = kind.launch();
        let mut node = start(launch.clone(), AGE_MILLIS).await;
        let notes = fill(&node, now() - AGE_MILLIS, kind != Kind::Cluster).await;
        // A crash leaves the ledger's log and an open hold. A cluster's worker has to save its files.
        node.signal(if cluster.is_some() { Signal::TERM } else { Signal::KILL });
        node.exit().await;
        std::fs::write(launch.path(NOTES), serde_json::to_vec_pretty(&notes).unwrap()).unwrap();

        let name = format!("{}-{}.tar.gz", env!("CARGO_PKG_VERSION"), kind.name());
        let mut tar = Command::new("tar");
        tar.args(["--owner=0", "--group=0", "--numeric-owner", "--sparse", "--exclude=scratch"]);
        tar.arg("-czf").arg(fixtures().join(name)).arg(NOTES).current_dir(launch.folder.path());
        if let Some(cluster) = &cluster {
            run(postgres(cluster, "pg_dump", &launch.path(DUMP)).arg("--no-owner"));
            run(tar.args([DUMP, "bucket"]));
        } else {
            run(tar.args(KEPT));
        }
    }
}
