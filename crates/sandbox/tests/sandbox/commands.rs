use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::sync::CancellationToken;
use tollgate_sandbox::{Ending, Error, Program, Spec};

use crate::node::*;

#[tokio::test]
async fn a_command_runs_as_a_fresh_bash_would() {
    let node = Node::start().await;
    let spec = Spec { env: vec![("GIVEN".into(), "yes".into())], ..Spec::default() };
    let sandbox = node.open_with("c", &spec).await;
    assert_eq!(ok(&sandbox, "echo a; echo b >&2; echo c > /dev/stdout; cat").await, "a\nb\nc\n");
    assert_eq!(ok(&sandbox, "cd /; X=1; echo $0 $GIVEN $(whoami)").await, "bash yes assistant\n");
    assert_eq!(ok(&sandbox, "echo $PWD$X; yes | head -1").await, "/home/assistant\ny\n");
    assert_eq!(ok(&sandbox, "ls /proc/self/fd | tr -d '\\n'").await, "0123");
    let signals = ok(&sandbox, "grep -E 'Sig(Blk|Ign)' /proc/self/status | cut -f2").await;
    assert_eq!(signals, "0000000000000000\n".repeat(2));
    assert_eq!(run(&sandbox, "exit 7").await.0.ending, Ending::Code(7));
    assert_eq!(run(&sandbox, "kill -TERM 0").await.0.ending, Ending::Signal(15));
    ok(&sandbox, "chmod 0 ~").await;
    ok(&sandbox, "chmod 755 ~").await;
}

#[tokio::test]
async fn a_command_may_have_any_length_but_no_nul() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    for length in [(128 << 10) - 22, (128 << 10) - 21, 1 << 20] {
        let command = format!("x={}; echo ${{#x}} $0; cat", "a".repeat(length));
        assert_eq!(ok(&sandbox, &command).await, format!("{length} bash\n"));
    }
    let refused = sandbox.run("echo \0", PATIENCE, &CancellationToken::new(), |_| {}).await;
    assert!(matches!(refused, Err(Error::Refused(reason)) if reason.contains("nul")));
}

#[tokio::test]
async fn a_flood_keeps_its_start_and_its_end() {
    let node = Node::start().await;
    let text = ok(&node.open("c").await, "echo first; head -c 5000000 /dev/zero; echo last").await;
    let (head, rest) = text.split_once('<').unwrap();
    let (skipped, tail) = rest.split_once('>').unwrap();
    assert!(head.starts_with("first\n") && tail.ends_with("last\n"));
    assert_eq!(head.len() + skipped.parse::<usize>().unwrap() + tail.len(), 5_000_011);
}

#[tokio::test]
async fn a_background_job_that_keeps_printing_keeps_running() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    let job = "(while :; do head -c 100000 /dev/zero || exit; echo >> beats; sleep 0.01; done) & echo started";
    assert!(ok(&sandbox, job).await.contains("started\n"));
    ok(&sandbox, "until [ $(cat beats | wc -l) -gt 5 ]; do sleep 0.01; done").await;
}

#[tokio::test]
async fn a_timeout_kills_what_the_command_started_and_nothing_else() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    ok(&sandbox, "sleep 1000 &").await;
    until_running(&sandbox, "sleep 1000").await;
    let command =
        "trap '' TERM; (setsid sleep 1001 &); setsid bash -c 'sleep 1002; :' & sleep 1003";
    let (exit, _) =
        run_until(&sandbox, command, Duration::from_millis(300), &CancellationToken::new()).await;
    assert_eq!(exit.ending, Ending::TimedOut);
    assert_eq!(running(&sandbox).await, ["sleep 1000"]);
}

#[tokio::test]
async fn a_command_is_dead_when_its_stop_returns() {
    let node = Node::start().await;
    let (sandbox, stop) = (node.open("c").await, CancellationToken::new());
    let ((exit, text), ()) = tokio::join!(
        run_until(&sandbox, "echo a; setsid sleep 1000 & wait", PATIENCE, &stop),
        async {
            until_running(&sandbox, "sleep 1000").await;
            stop.cancel();
        }
    );
    assert_eq!((exit.ending, &*text), (Ending::Stopped, "a\n"));
    assert!(running(&sandbox).await.is_empty());
    assert_eq!(ok(&sandbox, "echo next").await, "next\n");
}

#[tokio::test]
async fn an_abandoned_command_is_killed() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    tokio::select! {
        _ = run(&sandbox, "sleep 1000") => unreachable!(),
        () = until_running(&sandbox, "sleep 1000") => {}
    }
    eventually("it ended", async || running(&sandbox).await.is_empty()).await;
}

#[tokio::test]
async fn a_command_that_kills_or_pauses_its_worker_does_not_outlive_its_call() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    let (exit, _) = run(&sandbox, "kill -KILL 1 $PPID; sleep 1000").await;
    assert_eq!(exit.ending, Ending::Signal(9));
    assert!(running(&sandbox).await.is_empty());

    let (timeout, stop) = (Duration::from_millis(200), CancellationToken::new());
    let (exit, _) = run_until(&sandbox, "kill -STOP 1 $PPID; sleep 1000", timeout, &stop).await;
    assert_eq!(exit.ending, Ending::TimedOut);
    assert!(running(&sandbox).await.is_empty());
    assert_eq!(ok(&sandbox, "echo alive").await, "alive\n");
}

#[tokio::test]
async fn commands_run_side_by_side() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    let mut calls = tokio::task::JoinSet::new();
    for number in 0..12 {
        let sandbox = sandbox.clone();
        let command = format!(
            "touch /tmp/{number}; until f=(/tmp/*); [ ${{#f[@]}} = 12 ]; do sleep 0.02; done; echo {number}"
        );
        calls.spawn(async move { assert_eq!(ok(&sandbox, &command).await, format!("{number}\n")) });
    }
    calls.join_all().await;
}

#[tokio::test]
async fn killing_all_ends_calls_and_jobs_but_not_the_sandbox() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    ok(&sandbox, "echo kept > /tmp/note; setsid sleep 1000 &> /dev/null &").await;
    let ((exit, _), after) = tokio::join!(run(&sandbox, "sleep 1001"), async {
        until_running(&sandbox, "sleep 1001").await;
        sandbox.kill_all().await;
        assert!(running(&sandbox).await.is_empty());
        ok(&sandbox, "sleep 0.1; cat /tmp/note").await
    });
    assert_eq!((exit.ending, &*after), (Ending::Signal(9), "kept\n"));
}

#[tokio::test]
async fn a_program_has_its_own_streams_and_extra_pipes() {
    let node = Node::start().await;
    let sandbox = node.sandboxes.throwaway(&Spec::default()).await.unwrap();
    let script = "read a; read b <&3; echo $a $PWD; echo $X > /dev/stderr; echo $b >&4; exit 3";
    let program = Program {
        env: vec![("X".into(), "x".into())],
        cwd: Some("/tmp".into()),
        extra_pipes: true,
        ..Program::new(["bash", "-c", script])
    };
    let mut process = sandbox.spawn(program).await.unwrap();
    process.stdin.take().unwrap().write_all(b"in\n").await.unwrap();
    process.fd3.take().unwrap().write_all(b"three\n").await.unwrap();
    assert_eq!(process.wait().await.unwrap().ending, Ending::Code(3));
    for (pipe, expected) in
        [(process.stdout, "in /tmp\n"), (process.stderr, "x\n"), (process.fd4, "three\n")]
    {
        let mut text = String::new();
        pipe.unwrap().read_to_string(&mut text).await.unwrap();
        assert_eq!(text, expected);
    }
}

#[tokio::test]
async fn a_program_is_killed_with_its_children_and_a_missing_one_is_named() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    let mut process =
        sandbox.spawn(Program::new(["sh", "-c", "setsid sleep 1000 & wait"])).await.unwrap();
    until_running(&sandbox, "sleep 1000").await;
    assert_eq!(process.kill().await.unwrap().ending, Ending::Stopped);
    assert!(running(&sandbox).await.is_empty());
    for name in ["no-such-program", "/etc/passwd"] {
        let error = sandbox.spawn(Program::new([name])).await.err().unwrap();
        assert!(error.to_string().starts_with(&format!("Cannot run {name}: ")), "{error}");
    }
}

#[tokio::test]
async fn a_scope_kills_its_own_calls_jobs_and_programs_alone() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    let (old, other) = (sandbox.scope(), sandbox.scope());
    ok(&sandbox, "sleep 1000 &").await;
    ok(&other, "sleep 1001 &").await;
    ok(&old, "(setsid sleep 1002 &> /dev/null &)").await;
    let mut program = old.spawn(Program::new(["sleep", "1003"])).await.unwrap();
    let ((exit, _), ()) = tokio::join!(run(&old, "sleep 1004"), async {
        for seconds in 1000..=1004 {
            until_running(&sandbox, &format!("sleep {seconds}")).await;
        }
        old.kill_all().await;
        assert_eq!(running(&sandbox).await, ["sleep 1000", "sleep 1001"]);
    });
    assert_eq!(
        (exit.ending, program.wait().await.unwrap().ending),
        (Ending::Stopped, Ending::Stopped)
    );
}

#[tokio::test]
async fn a_job_cannot_leave_its_scope_by_killing_its_worker() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    let scope = sandbox.scope();
    ok(&scope, "(until [ -e go ]; do sleep 0.01; done; kill -KILL $PPID; exec sleep 1000) &").await;
    ok(&sandbox, "touch go").await;
    until_running(&sandbox, "sleep 1000").await;
    scope.kill_all().await;
    assert!(running(&sandbox).await.is_empty() && sandbox.is_alive());
}

#[tokio::test]
async fn the_node_can_reach_a_server_inside() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    let inside = sandbox.take_proxy_listener().unwrap();
    let stream = sandbox.loopback().connect(tollgate_sandbox::PROXY_PORT).await.unwrap();
    assert_eq!(inside.accept().unwrap().1, stream.local_addr().unwrap());
}
