use std::io::{ErrorKind, Write};
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tollgate_sandbox::{Area, Ending, Limit, Spec, files};

use crate::node::*;

#[tokio::test]
async fn the_report_says_which_limits_are_polled() {
    let node = Node::start().await;
    let report = node.sandboxes.report();
    assert!(report.processes.is_hard());
    assert_eq!(report.disk.is_hard(), is_root(), "{report}");
    assert_eq!(report.to_string().contains("polled ("), !report.all_hard(), "{report}");
}

#[tokio::test]
async fn a_command_past_the_memory_limit_is_killed_and_told_why() {
    let node = Node::start().await;
    let sandbox = node.open_with("c", &Spec { memory_mb: 64, ..Spec::default() }).await;
    ok(&sandbox, "sleep 1000 & perl -e '$x = q(x); $x x= 20e6'").await;
    let (exit, _) = run(&sandbox, "perl -e '$x = q(x); $x x= 200e6; sleep 1000'").await;
    assert_eq!((exit.ending, exit.limit), (Ending::Signal(9), Some(Limit::Memory { mb: 64 })));
    assert_eq!(running(&sandbox).await, ["sleep 1000"]);
    assert_eq!(run(&sandbox, "false").await.0.limit, None);
    assert!(fails(&sandbox, "head -c 100M /dev/zero > /tmp/big").await.contains("No space"));
    ok(&sandbox, "rm /tmp/big").await;
}

#[tokio::test]
async fn a_busy_command_gets_only_its_share_of_the_cpu() {
    let node = Node::start().await;
    let sandbox = node.open_with("c", &Spec { cpus: 0.1, ..Spec::default() }).await;
    let text =
        ok(&sandbox, "TIMEFORMAT=%P; time perl -e '1 while (times)[0] + (times)[1] < 0.3'").await;
    assert!(text.trim().parse::<f64>().unwrap() < 25.0, "{text}");
}

#[tokio::test]
async fn forking_stops_at_the_limit_and_the_sandbox_can_still_be_used() {
    let node = Node::start().await;
    let sandbox = node.open_with("c", &Spec { processes: 20, ..Spec::default() }).await;
    let fork = "perl -e 'for (1..100) { $p = fork; last unless defined $p; $p or exec qw(sleep 1000); $n++ } print $n'";
    let forked: u32 = ok(&sandbox, fork).await.parse().unwrap();
    assert!((15..20).contains(&forked), "{forked}");
    ok(&node.open_with("neighbour", &Spec { processes: 20, ..Spec::default() }).await, "ls | cat")
        .await;
    assert_eq!(ok(&sandbox, "echo built-in").await, "built-in\n");
    sandbox.kill_all().await;

    let bounded_bomb =
        "f() { [ $1 = 0 ] && exec sleep 1000; f $(($1-1)) & f $(($1-1)) & wait; }; f 7";
    let (exit, _) =
        run_until(&sandbox, bounded_bomb, Duration::from_millis(500), &CancellationToken::new())
            .await;
    assert_eq!(exit.ending, Ending::TimedOut);
    assert!(running(&sandbox).await.is_empty());
}

#[tokio::test]
async fn a_full_workspace_stops_its_own_writes_alone() {
    let node = Node::start().await;
    let spec = Spec { disk_mb: 16, ..Spec::default() };
    let (sandbox, neighbour) =
        (node.open_with("c", &spec).await, node.open_with("neighbour", &spec).await);
    let fill = "for i in {1..200}; do head -c 1M /dev/zero > f$i || exit; sleep 0.01; done";
    assert_eq!(run(&sandbox, fill).await.0.limit, Some(Limit::Disk { mb: 16 }));
    ok(&neighbour, "head -c 8M /dev/zero > f").await;

    let write =
        || files::Write { path: "late".into(), data: vec![1; 1 << 20].into(), append: false };
    let stop = CancellationToken::new();
    assert!(sandbox.file(write(), &stop).await.unwrap_err().to_string().contains("disk limit"));
    let upload = sandbox.workspace().unwrap().create_file(Area::Uploads, "u".as_ref());
    assert_eq!(
        upload.and_then(|mut file| file.write_all(&[1; 1 << 20])).unwrap_err().kind(),
        ErrorKind::StorageFull
    );
    ok(&sandbox, "rm f*; sync -f .").await;
    sandbox.file(write(), &stop).await.unwrap();
}

#[tokio::test]
async fn below_the_floor_of_free_space_a_sandbox_may_read_and_delete_but_not_grow() {
    let Node { sandboxes, data } = Node::start().await;
    sandboxes.workspace(&id("a", "c"), 5120).await.unwrap();
    sandboxes.shutdown().await;
    let node = Node::start_with(|config| {
        config.data_dir = data.path().into();
        config.free_space_floor_mb = u64::MAX;
    })
    .await;
    let sandbox = node.open("c").await;
    let fill = "for i in {1..2000}; do head -c 64K /dev/zero > f$i; sleep 0.01; done";
    assert_eq!(run(&sandbox, fill).await.0.limit, Some(Limit::FreeSpace));
    ok(&sandbox, "cat README.md; rm f*").await;
    let new = node.sandboxes.workspace(&id("a", "new"), 5120).await.err().unwrap();
    assert!(new.to_string().contains("short of disk space"), "{new}");
}
