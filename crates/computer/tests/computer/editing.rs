use serde_json::json;
use tollgate_sandbox::Spec;

use crate::computer::Computer;

#[tokio::test]
async fn a_new_file_has_exactly_its_text_and_gets_its_folders() {
    let computer = Computer::start().await;
    let (path, text) = ("/home/assistant/a b/$(c)/d.txt", "\u{FEFF}one\r\n'two' \\n\0");
    let done = computer.ok("create_file", json!({"path": path, "file_text": text})).await;
    assert_eq!(done, format!("Successfully created {path}"));
    assert_eq!(computer.home().read_to_string("a b/$(c)/d.txt").unwrap(), text);
    assert_eq!(computer.bash("ls -A a*/*; stat -c %a a*/*/*").await, "d.txt\n644\n");
}

#[tokio::test]
async fn a_replacement_changes_only_the_bytes_it_was_asked_to() {
    let computer = Computer::start().await;
    let cases: [(&[u8], &str, &str, &[u8]); 9] = [
        (b"a b c", "b", "$1 \\1", b"a $1 \\1 c"),
        (b"\xEF\xBB\xBFone\ncaf\xE9", "one", "two", b"\xEF\xBB\xBFtwo\ncaf\xE9"),
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\n", "a", "x\ny", b"x\r\ny\r\nb\r\n"),
        (b"a\r\nb", "b", "x\ny", b"a\r\nx\r\ny"),
        (b"a\r\nb\r\nc\r\n", "\nb", "", b"a\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\r\nb\nc\r\n", "b", "x\ny", b"a\r\nx\ny\nc\r\n"),
    ];
    for (before, old, new, after) in cases {
        computer.home().write("f", before).unwrap();
        let done =
            computer.ok("str_replace", json!({"path": "f", "old_str": old, "new_str": new})).await;
        assert_eq!(done, "Successfully replaced text in f");
        assert_eq!(
            computer.home().read("f").unwrap().escape_ascii().to_string(),
            after.escape_ascii().to_string()
        );
    }
}

#[tokio::test]
async fn a_replacement_needs_exactly_one_match() {
    let computer = Computer::start().await;
    computer.home().write("f", "aaa b").unwrap();
    for (old, reason) in [("aa", "appears 2 times"), ("c", "not found"), ("", "empty")] {
        computer
            .refused("str_replace", json!({"path": "f", "old_str": old, "new_str": "x"}), reason)
            .await;
    }
    computer.ok("str_replace", json!({"path": "f", "old_str": " b"})).await;
    assert_eq!(computer.home().read("f").unwrap(), b"aaa");
}

#[tokio::test]
async fn an_edit_keeps_modes_and_links() {
    let computer = Computer::start().await;
    computer.bash("echo one long > f; chmod 751 f; ln -s f soft; echo one long > g; ln g hard; touch fixed; chmod 444 fixed").await;
    for path in ["soft", "hard"] {
        computer.ok("create_file", json!({"path": path, "file_text": "two long\n"})).await;
        computer.ok("str_replace", json!({"path": path, "old_str": " long"})).await;
    }
    assert_eq!(
        computer.bash("cat f g; stat -c %a f; readlink soft; stat -c %h g").await,
        "two\ntwo\n751\nf\n2\n"
    );
    computer
        .refused("create_file", json!({"path": "fixed", "file_text": "x"}), "Permission denied")
        .await;
}

#[tokio::test]
async fn an_edit_that_does_not_fit_leaves_the_file_as_it_was() {
    let computer = Computer::start_with(Spec { disk_mb: 8, ..Spec::default() }).await;
    computer.home().write("f", "old").unwrap();
    let large = "x".repeat(9 << 20);
    computer.refused("create_file", json!({"path": "f", "file_text": large}), "disk limit").await;
    computer
        .refused(
            "str_replace",
            json!({"path": "f", "old_str": "old", "new_str": large}),
            "disk limit",
        )
        .await;
    assert_eq!(computer.bash("ls -A; cat f").await, "README.md\nf\nold");
}

#[tokio::test]
async fn paths_outside_the_workspace_and_special_files_are_refused() {
    let computer = Computer::start().await;
    computer.bash("ln -s /etc out; ln -s /dev/zero zero; ln -s loop loop; mkfifo pipe").await;
    let outside = "outside the allowed folders";
    for (path, reason) in [
        ("/etc/hostname", outside),
        ("../../etc/hostname", outside),
        ("/home/assistant2/f", outside),
        ("out/hostname", outside),
        ("absent/../out/hostname", outside),
        ("zero", outside),
        ("loop", "symbolic links"),
        ("pipe", "not a regular file"),
        ("a\0b", "NUL"),
        ("", "empty"),
    ] {
        computer.refused("view", json!({"path": path}), reason).await;
        computer.refused("create_file", json!({"path": path, "file_text": "x"}), reason).await;
        computer.refused("str_replace", json!({"path": path, "old_str": "x"}), reason).await;
    }
    computer
        .refused(
            "create_file",
            json!({"path": "/mnt/user-data/uploads/f", "file_text": ""}),
            "read-only",
        )
        .await;
    computer.refused("view", json!({"path": "absent"}), "No such file").await;
}
