use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use cap_std::fs::Dir;
use tempfile::TempDir;

use crate::capture::Index;
use crate::format::Head;
use crate::packs::Writer;
use crate::restore::restore;
use crate::{Bucket, Error};

struct Bench {
    folder: TempDir,
    bucket: Bucket,
    index: Index,
    runtime: tokio::runtime::Runtime,
}

impl Bench {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let bucket =
            Bucket::open(&url::Url::from_file_path(folder.path().join("bucket")).unwrap()).unwrap();
        Self {
            folder,
            bucket,
            index: Index::default(),
            runtime: tokio::runtime::Runtime::new().unwrap(),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::create_dir_all(&path).unwrap();
        path
    }

    fn areas(&self, copy: &str) -> [Dir; 2] {
        ["first", "second"].map(|area| {
            Dir::open_ambient_dir(
                self.path(&format!("{copy}/{area}")),
                cap_std::ambient_authority(),
            )
            .unwrap()
        })
    }

    /// Runs the script in the first area, saves, and gives the bytes that were uploaded.
    fn save_after(&mut self, script: &str) -> u32 {
        let (areas, _entered) = (self.areas("live"), self.runtime.enter());
        shell(&self.path("live/first"), script);
        let next = self
            .index
            .capture(&areas, Writer::new(&self.bucket, 1), Duration::from_millis(20))
            .unwrap();
        let new =
            next.tree.packs.iter().filter(|(pack, _)| !self.index.tree.packs.contains_key(pack));
        let uploaded = new.map(|(_, size)| size).sum();
        self.runtime
            .block_on(self.bucket.delete_where(|pack| !next.tree.packs.contains_key(pack)))
            .unwrap();
        self.index = next;
        uploaded
    }

    fn restore(&self, copy: &str) -> Result<(), Error> {
        let _entered = self.runtime.enter();
        let mut index = Index::load(&self.bucket, self.index.tree.clone())?;
        restore(&mut index, &self.areas(copy), &self.bucket, |_| Ok(()))
    }

    fn assert_restores(&self, copy: &str) {
        self.restore(copy).unwrap();
        let describe = "find . -mindepth 2 \\( -type l -printf '%p -> %l\\n' -o -type f -printf '%p %m %n %s %T@\\n' -o -type d -printf '%p %m %T@\\n' \\); find . -type f -size -99M -exec cksum {} +";
        let [live, restored] = ["live", copy].map(|copy| {
            shell(&self.path(copy), describe).lines().map(String::from).collect::<BTreeSet<_>>()
        });
        assert!(!live.is_empty());
        assert_eq!(live, restored);
    }
}

fn shell(folder: &Path, script: &str) -> String {
    let output = Command::new("bash").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout.escape_ascii().to_string().replace("\\n", "\n")
}

#[test]
fn modes_links_times_holes_and_odd_names_come_back() {
    let mut bench = Bench::new();
    let uploaded = bench.save_after(
        "mkdir -p z/deep empty; echo a > z/deep/file; ln z/deep/file a-link; ln z/deep/file z/zz; ln -s /etc/passwd out; ln -s missing dangling
         echo run > tool; chmod 750 tool; touch -d 1960-01-01 old; echo odd > $'\\xff name'; mkfifo pipe; echo b > ../second/file
         truncate -s 100G sparse; echo end >> sparse; chmod 700 z",
    );
    assert!(uploaded < 10_000, "{uploaded}");
    bench.assert_restores("copy");
    assert_eq!(
        shell(&bench.path("copy/first"), "tail -c 4 sparse; test $(stat -c %b sparse) -lt 100"),
        "end\n"
    );
}

#[test]
fn a_save_uploads_only_what_changed() {
    let mut bench = Bench::new();
    assert!(
        bench.save_after("head -c 12M /dev/urandom > big; mkdir many; cd many; touch {1..3000}")
            > 12 << 20
    );
    assert_eq!(bench.save_after("true"), 0);
    assert!(bench.save_after("echo one > many/1500") < 40_000);
    assert!(bench.save_after("echo more >> big; mv big moved") < 40_000);
    assert!(
        bench.save_after("printf x | dd of=moved bs=1 seek=5M conv=notrunc status=none")
            < 1_100_000
    );
    // The same size and time of modification.
    assert!(bench.save_after("touch -r many/1500 ../time; echo two > many/1500; touch -r ../time many/1500; rm ../time") > 0);
    bench.assert_restores("copy");
}

#[test]
fn the_store_stays_near_the_size_of_the_live_files() {
    let mut bench = Bench::new();
    bench.save_after("head -c 4M /dev/urandom > big; echo kept > small");
    for number in 0..50 {
        bench.save_after(&format!("rm -f big; echo {number} > {number}"));
    }
    let packs = &bench.index.tree.packs;
    assert!(packs.len() < 34 && packs.values().sum::<u32>() < 100_000, "{packs:?}");
    bench.assert_restores("copy");
}

#[test]
fn damage_and_a_newer_format_are_refused() {
    let mut bench = Bench::new();
    bench.save_after("echo precious > file");
    shell(&bench.path("bucket/workspaces"), "sed -i s/precious/worthles/ *");
    assert!(matches!(bench.restore("copy"), Err(Error::Damaged)));

    assert_eq!(Head::default().encode(), [1, 0, 0, 0, 0, 0]);
    assert!(matches!(Head::decode(&[2, 0, 0, 0, 0, 0]), Err(Error::NewerFormat)));
}

#[test]
fn a_mutated_head_or_pack_never_restores_wrong_bytes() {
    let mut bench = Bench::new();
    bench.save_after("mkdir a; echo precious > a/file; ln a/file twin; ln -s a link");
    let head = Head { trees: [Some(bench.index.tree.clone()), None], ..Head::default() };
    let restore_from = |head: &[u8], bench: &mut Bench| {
        let Ok(Head { trees: [Some(tree), _], .. }) = Head::decode(head) else { return };
        // A tree with no pages is an empty workspace, and a valid one.
        let is_empty = tree.pages.is_empty();
        bench.index.tree = tree;
        if bench.restore("copy").is_ok() && !is_empty {
            assert_eq!(fs::read(bench.path("copy/first").join("twin")).unwrap(), b"precious\n");
        }
        fs::remove_dir_all(bench.path("copy")).unwrap();
    };
    for mutant in tollgate_test_seeds::mutants(500, &[head.encode()]) {
        restore_from(&mutant.bytes, &mut bench);
    }
    let pack =
        fs::read_dir(bench.path("bucket/workspaces")).unwrap().next().unwrap().unwrap().path();
    for mutant in tollgate_test_seeds::mutants(500, &[fs::read(&pack).unwrap()]) {
        fs::write(&pack, &mutant.bytes).unwrap();
        restore_from(&head.encode(), &mut bench);
    }
}
