use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tollgate_sandbox::Spec;
use tollgate_tool::Failure;

use crate::computer::Computer;

#[tokio::test]
async fn bash_gives_the_texts_that_prompts_rely_on() {
    let mut computer = Computer::start().await;
    assert_eq!(
        computer.ok("bash_tool", json!({"command": "echo hi", "description": "greet"})).await,
        "hi\n"
    );
    assert_eq!(computer.bash("true").await, "[No output]");
    for (command, text) in [
        ("echo no >&2; exit 3", "no\n[Exit code: 3]"),
        ("printf no; false", "no\n[Exit code: 1]"),
        ("false", "[Exit code: 1]"),
        ("kill -SEGV $$", "[Killed by signal 11]\n[Exit code: 139]"),
    ] {
        assert_eq!(computer.error("bash_tool", json!({"command": command})).await, text);
    }
    let timed_out =
        computer.error("bash_tool", json!({"command": "sleep 100", "timeout": 0.1})).await;
    assert_eq!(timed_out, "[Command timed out after 0.1 seconds]");
    computer.settings.command_timeout = Duration::from_secs(1);
    let timed_out = computer.error("bash_tool", json!({"command": "echo so far; sleep 100"})).await;
    assert_eq!(timed_out, "so far\n[Command timed out after 1 seconds]");
}

#[tokio::test]
async fn output_is_heard_while_the_command_runs_and_a_stop_ends_it() {
    let computer = Computer::start().await;
    let call = computer.new_call();
    let command = json!({"command": r"printf 'a\xe2\x82'; sleep 0.05; printf '\xac'; sleep 100"});
    let (result, ()) = tokio::join!(computer.attempt("bash_tool", command, &call), async {
        while computer.heard.0.lock().len() < 2 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        call.stop.cancel();
    });
    assert_eq!((result, &**computer.heard.0.lock()), (Err(Failure::Stopped), "a€"));
    assert!(call.started().is_some());

    let never_started = computer.new_call();
    never_started.stop.cancel();
    assert!(
        computer.attempt("bash_tool", json!({"command": "true"}), &never_started).await.is_err()
    );
    assert!(never_started.started().is_none());
}

#[tokio::test]
async fn a_flood_of_output_keeps_its_two_ends() {
    let computer = Computer::start().await;
    let text = computer.bash("echo first; yes € | head -n 1000000; echo last").await;
    let (head, tail) =
        text.split_once("\n[Output truncated: 3940023 bytes omitted]\n").expect("a marker");
    assert_eq!((head.chars().count(), tail.chars().count()), (15_000, 15_000));
    assert!(
        head.starts_with("first\n€") && tail.ends_with("€\nlast\n") && !text.contains('\u{FFFD}')
    );
}

#[tokio::test]
async fn a_failed_command_says_which_limit_or_rule_it_met() {
    let mut computer = Computer::start_with(Spec { memory_mb: 32, ..Spec::default() }).await;
    let hog = json!({"command": "perl -e '$x = q(x); $x x= 100e6; sleep 100'"});
    computer.refused("bash_tool", hog, "limit of 32 MB").await;
    computer.settings.network_refusals = Some(Arc::new(|| vec!["not allowed".into()]));
    assert_eq!(
        computer.error("bash_tool", json!({"command": "false"})).await,
        "[not allowed]\n[Exit code: 1]"
    );
    assert_eq!(computer.bash("echo fine").await, "fine\n");
}

#[tokio::test]
async fn exec_needs_no_quoting_and_keeps_its_streams_apart() {
    let computer = Computer::start().await;
    let script = r#"wc -c; echo "$1 $X $PWD" >&2; sleep 100 & exit 2"#;
    let arguments = json!({
        "argv": ["sh", "-c", script, "sh", "$(a b)"], "stdin": "x".repeat(300_000), "env": {"X": "y"}, "cwd": "/tmp",
    });
    let result = computer.result("sandbox.exec", arguments).await;
    assert_eq!(
        result["structuredContent"],
        json!({"exit_code": 2, "stdout": "300000\n", "stderr": "$(a b) y /tmp\n"})
    );
    assert_eq!(result["isError"], true);
    computer
        .refused("sandbox.exec", json!({"argv": ["sleep", "100"], "timeout": 0.1}), "timed out")
        .await;
    computer.refused("sandbox.exec", json!({"argv": ["nonesuch"]}), "no such program").await;
    computer
        .refused(
            "sandbox.exec",
            json!({"argv": ["nonesuch"], "background": true}),
            "no such program",
        )
        .await;
    computer
        .refused("sandbox.exec", json!({"argv": ["true"], "cwd": "absent"}), "cannot enter")
        .await;
}

#[tokio::test]
async fn a_background_program_shows_in_the_status_until_a_reset() {
    let mut computer = Computer::start().await;
    let arguments = json!({"argv": ["sh", "-c", "cat; touch kept; exec sleep 100"], "stdin": "in", "background": true});
    let started = &computer.result("sandbox.exec", arguments).await["structuredContent"];
    let log = started["stdout_file"].as_str().unwrap();
    assert_eq!(
        computer.bash(&format!("until [ -e kept ]; do sleep 0.01; done; cat {log}")).await,
        "in"
    );
    let status = &computer.result("sandbox.status", json!({})).await["structuredContent"];
    assert_eq!(
        (&status["processes"][0]["pid"], &status["limits"]["memory_mb"]),
        (&started["pid"], &json!(2048))
    );

    computer.ok("sandbox.reset", json!({})).await;
    assert!(!computer.sandbox.is_alive());
    computer.reopen().await;
    assert_eq!(computer.bash("ls; ls /tmp").await, "README.md\nkept\n");
    computer.ok("sandbox.reset", json!({"erase_files": true})).await;
    computer.reopen().await;
    assert_eq!(computer.bash("ls -A").await, "[No output]");
}
