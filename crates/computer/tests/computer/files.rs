use std::sync::Arc;

use serde_json::json;

use crate::computer::Computer;

#[tokio::test]
async fn a_file_is_written_and_read_in_parts_as_text_or_base64() {
    let computer = Computer::start().await;
    computer.ok("file.write", json!({"path": "f", "content": "abc€"})).await;
    computer.ok("file.write", json!({"path": "f", "content": "d\n", "append": true})).await;
    assert_eq!(computer.ok("file.read", json!({"path": "f"})).await, "abc€d\n");
    let content = &computer.result("file.read", json!({"path": "f", "length": 4})).await["content"];
    assert_eq!(content[0]["text"], "abc");
    assert_eq!(content[1]["text"], "[The file has 8 bytes. Continue with offset 3]");
    computer.refused("file.read", json!({"path": "f", "offset": 9}), "past its 8 bytes").await;

    computer
        .ok("file.write", json!({"path": "b", "content": "AP8A\n/w==", "encoding": "base64"}))
        .await;
    assert_eq!(computer.home().read("b").unwrap(), [0, 255, 0, 255]);
    computer.refused("file.read", json!({"path": "b"}), "base64").await;
    assert_eq!(
        computer.ok("file.read", json!({"path": "b", "encoding": "base64"})).await,
        "AP8A/w=="
    );
    computer
        .refused(
            "file.write",
            json!({"path": "b", "content": "?", "encoding": "base64"}),
            "not base64",
        )
        .await;
}

#[tokio::test]
async fn files_are_found_by_name_and_by_content() {
    let computer = Computer::start().await;
    computer.bash(r"rm README.md; mkdir -p s/t; printf 'a\r\nNeedle\r\n' > s/t/a.py; echo needle | tee b.txt .c; printf 'needle\0' > bin; mkfifo p").await;
    for (arguments, found) in [
        (json!({"pattern": "needle"}), "b.txt:1:needle\n"),
        (json!({"pattern": "needle", "all": true}), ".c:1:needle\nb.txt:1:needle\n"),
        (
            json!({"pattern": "^needle$", "ignore_case": true, "glob": "*.py"}),
            "s/t/a.py:2:Needle\n",
        ),
        (json!({"glob": "s/**/*.py"}), "s/t/a.py\n"),
        (json!({"pattern": "absent", "path": "b.txt"}), "[No matches]"),
    ] {
        assert_eq!(
            computer.ok("file.search", arguments).await.replace("/home/assistant/", ""),
            found
        );
    }
    computer.refused("file.search", json!({"pattern": "("}), "not valid").await;
    computer.refused("file.search", json!({}), "Give a pattern").await;
    assert_eq!(
        computer.ok("file.list", json!({"path": "s"})).await,
        "folder\t/home/assistant/s/t/\n"
    );

    computer.bash("seq 300 > n; mkdir many; touch many/{0..1000}").await;
    assert!(
        computer
            .ok("file.search", json!({"pattern": ".", "path": "n"}))
            .await
            .contains(":200:200\n[Truncated")
    );
    assert!(
        computer
            .ok("file.list", json!({"path": "many"}))
            .await
            .contains("[Truncated at 1000 entries")
    );
}

#[tokio::test]
async fn moving_and_deleting_lose_nothing_by_accident() {
    let computer = Computer::start().await;
    computer.bash("mkdir -p d/e; echo x > d/e/f; chmod 700 d/e/f; ln -s e/f d/l; echo 1 > a; echo 2 > b; ln -s a link").await;
    computer
        .ok("file.move", json!({"source": "d", "destination": "/mnt/user-data/outputs/new/d"}))
        .await;
    assert_eq!(
        computer
            .bash("test ! -e d && cd /mnt/user-data/outputs/new/d && stat -c %a e/f && cat l")
            .await,
        "700\nx\n"
    );
    computer
        .refused("file.move", json!({"source": "a", "destination": "b"}), "already exists")
        .await;
    computer.refused("file.move", json!({"source": "a", "destination": "/etc/a"}), "outside").await;
    computer.ok("file.delete", json!({"path": "link"})).await;
    computer.ok("file.move", json!({"source": "a", "destination": "b", "overwrite": true})).await;
    computer.ok("file.move", json!({"source": "b", "destination": "/tmp/b"})).await;
    assert_eq!(computer.bash("ls; cat /tmp/b").await, "README.md\n1\n");

    computer
        .refused("file.delete", json!({"path": "/mnt/user-data/outputs/new"}), "not empty")
        .await;
    computer.refused("file.delete", json!({"path": ".", "recursive": true}), "itself").await;
    computer
        .ok("file.delete", json!({"path": "/mnt/user-data/outputs/new", "recursive": true}))
        .await;
    assert_eq!(
        computer.ok("file.list", json!({"path": "/mnt/user-data/outputs"})).await,
        "[Empty folder]"
    );
}

#[tokio::test]
async fn only_an_existing_output_can_be_shared() {
    let mut computer = Computer::start().await;
    computer.settings.share = Some(Arc::new(|path| format!("link to {path}")));
    computer.bash("cd /mnt/user-data/outputs; mkdir a; touch a/b; ln -s ~/README.md readme").await;
    let share = |name: &str| json!({"path": format!("/mnt/user-data/outputs/{name}")});
    assert_eq!(computer.ok("file.share", share("a/../a/b")).await, "link to a/b");
    for (name, reason) in [("readme", "only outputs"), ("absent", "No such file"), ("a", "folder")]
    {
        computer.refused("file.share", share(name), reason).await;
    }
}
