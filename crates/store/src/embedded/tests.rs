use std::collections::{BTreeMap, HashMap};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

use super::*;
use crate::backup::Item;
use crate::{Batch, Journal, KeyRange, Order, UNLISTED};

fn put(key: &str, value: impl Into<Bytes>) -> Batch {
    vec![(key.into(), Some(value.into()))]
}

/// A store on a "disk" that keeps only what each file held at its last sync.
struct Machine {
    store: Embedded,
    synced: Arc<Mutex<HashMap<std::ffi::OsString, Vec<u8>>>>,
    live: TempDir,
}

impl Machine {
    fn start(files: HashMap<std::ffi::OsString, Vec<u8>>) -> Self {
        let live = tempfile::tempdir().unwrap();
        files
            .iter()
            .for_each(|(name, bytes)| std::fs::write(live.path().join(name), bytes).unwrap());
        let synced = Arc::new(Mutex::new(files));
        let disk = synced.clone();
        let sync = move |file: &File| {
            let path = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
            let (name, bytes) = (path.file_name().unwrap().into(), std::fs::read(&path)?);
            disk.lock().insert(name, bytes);
            Ok(())
        };
        let store = Embedded::open_with(live.path(), Arc::new(sync)).unwrap();
        // Opening syncs these, and sled cannot recover its log without its latest snapshot.
        let mut disk = synced.lock();
        disk.retain(|name, _| live.path().join(name).exists());
        for file in std::fs::read_dir(live.path()).unwrap().map(Result::unwrap) {
            let name = file.file_name();
            if name == "conf" || name.as_encoded_bytes().starts_with(b"snap.") {
                disk.insert(name, std::fs::read(file.path()).unwrap());
            }
        }
        drop(disk);
        Self { store, synced, live }
    }

    fn after_a_power_cut(&self) -> Self {
        Self::start(self.synced.lock().clone())
    }

    async fn exported(&self) -> BTreeMap<Vec<u8>, Bytes> {
        let ((sender, mut items), mut rows) = (mpsc::channel(1), BTreeMap::new());
        let collect = async {
            while let Some(Item::Row { key, value }) = items.recv().await {
                rows.insert(key, value);
            }
        };
        tokio::join!(self.store.export(sender), collect).0.unwrap();
        rows
    }
}

#[tokio::test]
async fn a_commit_is_in_the_file_and_synced_before_it_returns() {
    let machine = Machine::start(HashMap::new());
    // Enough that the first lap is overwritten, and so has to be in sled.
    let large = Bytes::from(vec![7; wal::LAP_BYTES as usize]);
    for key in 0..40 {
        let value = vec![7; values::INLINE_BYTES];
        machine.store.commit(None, put(&key.to_string(), value)).await.unwrap();
    }
    for key in ["first", "second"] {
        machine.store.commit(None, put(key, large.clone())).await.unwrap();
    }
    machine.store.commit(None, put("small", "1")).await.unwrap();

    let keys = ["first", "second", "small"].map(Vec::from);
    let found = machine.after_a_power_cut().store.get(&keys).await.unwrap();
    assert!(found == [Some(large.clone()), Some(large), Some("1".into())]);
    // sled never syncs the files in which it keeps oversized pages.
    assert_eq!(std::fs::read_dir(machine.live.path().join("blobs")).unwrap().count(), 0);
}

/// Rows of their own and packed ones, through drains and power cuts, beside a plain map.
#[tokio::test]
async fn the_journal_is_one_map_wherever_its_rows_are() {
    for seed in tollgate_test_seeds::seeds(3) {
        compare_with_a_map(seed).await;
    }
}

async fn compare_with_a_map(seed: u64) {
    println!("seed {seed}");
    let mut random = StdRng::seed_from_u64(seed);
    let groups = [vec![b'm'], vec![UNLISTED[0], 1], vec![UNLISTED[0], 1, 0], vec![UNLISTED[0], 2]];
    let keys: Vec<_> = groups
        .iter()
        .flat_map(|group| (0..30).map(move |id| [group, &[id; 16][..]].concat()))
        .collect();
    let (mut machine, mut model) = (Machine::start(HashMap::new()), BTreeMap::new());
    for step in 0..300_u32 {
        let mut batch = Batch::new();
        for _ in 0..random.random_range(1..20) {
            let key = keys[random.random_range(0..keys.len())].clone();
            let size = [None, Some(1), Some(100), Some(100), Some(1000)][random.random_range(0..5)];
            let value = size.map(|size| Bytes::from(step.to_be_bytes().repeat(size)));
            match &value {
                Some(value) => model.insert(key.clone(), value.clone()),
                None => model.remove(&key),
            };
            batch.push((key, value));
        }
        machine.store.commit(None, batch).await.unwrap();
        match random.random_range(0..30) {
            0 => machine = machine.after_a_power_cut(),
            1..6 => assert!(machine.exported().await == model, "step {step}"),
            _ => {}
        }
        let expected: Vec<_> = keys.iter().map(|key| model.get(key).cloned()).collect();
        assert!(machine.store.get(&keys).await.unwrap() == expected, "step {step}");
        let (listed, limit) = (KeyRange::prefixed(vec![b'm']), random.random_range(0..30));
        for order in [Order::Ascending, Order::Descending] {
            let mut rows = model.range(listed.start.clone()..listed.end.clone());
            let expected = std::iter::from_fn(|| order.next(&mut rows)).take(limit);
            let found = machine.store.scan(listed.clone(), order, limit).await.unwrap();
            assert!(found.iter().map(|row| (&row.key, &row.value)).eq(expected), "step {step}");
        }
    }
}

#[tokio::test]
async fn unlisted_rows_are_deleted_by_range() {
    let machine = Machine::start(HashMap::new());
    let key = |day: u8, id: u128| [&[UNLISTED[1], day][..], &id.to_be_bytes()].concat();
    let rows = [1, 2].into_iter().flat_map(|day| (0..2000).map(move |id| key(day, id)));
    let batch = rows.map(|key| (key, Some(vec![0; 500].into()))).collect();
    machine.store.commit(None, batch).await.unwrap();
    assert_eq!(machine.exported().await.len(), 4000);

    let first_day = KeyRange { start: vec![UNLISTED[1]], end: vec![UNLISTED[1], 2] };
    machine.store.delete_unlisted(first_day).await.unwrap();
    assert!(machine.exported().await.into_keys().eq((0..2000).map(|id| key(2, id))));
}

#[tokio::test]
async fn commits_that_wait_share_one_sync() {
    let folder = tempfile::tempdir().unwrap();
    let (gate, syncs) = (Arc::new(tokio::sync::Mutex::new(())), Arc::new(AtomicUsize::new(0)));
    let (waits, counts) = (gate.clone(), syncs.clone());
    let sync = move |_: &File| {
        drop(waits.blocking_lock());
        counts.fetch_add(1, Ordering::SeqCst);
        Ok(())
    };
    let store = Embedded::open_with(folder.path(), Arc::new(sync)).unwrap();
    let shut = gate.lock().await;
    let mut commits: Vec<_> =
        (0..50).map(|n| store.commit(None, put(&n.to_string(), "v"))).collect();
    assert!(commits.iter_mut().all(|commit| futures::FutureExt::now_or_never(commit).is_none()));
    drop(shut);
    futures::future::try_join_all(commits).await.unwrap();
    assert!(syncs.load(Ordering::SeqCst) <= 2);
}

#[tokio::test]
async fn a_failed_sync_fails_its_commit_and_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let full = |_: &File| Err(io::Error::other("disk full"));
    let store = Embedded::open_with(folder.path(), Arc::new(full)).unwrap();
    assert!(store.commit(None, put("a", "1")).await.is_err());
    assert!(store.failed().await.to_string().contains("disk full"));
    assert!(store.commit(None, put("b", "1")).await.is_err());
}

/// A store that calls `sync` when a serving thread syncs, and otherwise has a very fast disk.
fn with_serving_sync(
    folder: &Path,
    sync: impl Fn() -> io::Result<()> + Send + Sync + 'static,
) -> Arc<Embedded> {
    let sync = move |_: &File| tokio::task::try_id().map_or(Ok(()), |_| sync());
    Arc::new(Embedded::open_with(folder, Arc::new(sync)).unwrap())
}

/// Commits one at a time, as an idle node does, until one fails or `is_done`.
async fn trickle(
    store: Arc<Embedded>,
    is_done: impl Fn() -> bool + Send + 'static,
) -> Result<(), StoreError> {
    let commits = async move {
        while !is_done() {
            tokio::time::sleep(Duration::from_millis(2)).await;
            store.commit(None, put("key", "value")).await?;
        }
        Ok(())
    };
    tokio::time::timeout(Duration::from_secs(60), tokio::spawn(commits)).await.unwrap().unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_disk_that_stalls_under_a_serving_thread_stops_no_other_task() {
    let folder = tempfile::tempdir().unwrap();
    let (ticks, stalls) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let (ticking, ticked, stalled) = (ticks.clone(), ticks, stalls.clone());
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_millis(50)).await;
            ticking.fetch_add(1, Ordering::SeqCst);
        }
    });
    let store = with_serving_sync(folder.path(), move || {
        let before = ticked.load(Ordering::SeqCst);
        let mut waits = (0..1000).map(|_| std::thread::sleep(Duration::from_millis(10)));
        stalled.fetch_add(1, Ordering::SeqCst);
        let has_ticked = waits.any(|()| ticked.load(Ordering::SeqCst) > before);
        has_ticked.then_some(()).ok_or_else(|| io::Error::other("the timers stood still"))
    });
    trickle(store, move || stalls.load(Ordering::SeqCst) >= 5).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_sync_that_fails_under_a_serving_thread_fails_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let store = with_serving_sync(folder.path(), || Err(io::Error::other("disk full")));
    assert!(trickle(store.clone(), || false).await.is_err());
    assert!(store.failed().await.to_string().contains("disk full"));
    assert!(store.commit(None, put("later", "1")).await.is_err());
}
