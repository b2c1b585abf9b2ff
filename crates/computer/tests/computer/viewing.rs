use serde_json::json;
use tollgate_sandbox::Spec;

use crate::computer::Computer;

#[tokio::test]
async fn a_file_is_numbered_as_cat_does_it() {
    let computer = Computer::start().await;
    computer.bash(r"{ seq 30000; printf '\n\tlast é'; } > f").await;
    for (range, lines) in [
        ([1, 3], "1,3"),
        ([29_999, -1], "29999,$"),
        ([30_002, 99_999], "30002,$"),
        ([12_773, 12_776], "12773,12776"),
    ] {
        let expected = computer.bash(&format!("cat -n f | sed -n '{lines}p'")).await;
        assert_eq!(
            computer.ok("view", json!({"path": "/home/assistant/f", "view_range": range})).await,
            expected
        );
    }
    let whole = computer.ok("view", json!({"path": "~/f"})).await;
    assert!(whole.ends_with(
        "\t23696\n[Truncated at 128.0 KiB, after line 23696. Continue with view_range [23697, -1]]"
    ));
    computer
        .refused("view", json!({"path": "f", "view_range": [30_003, -1]}), "has 30002 lines")
        .await;
    for range in [[0, 5], [5, 4], [-1, -1]] {
        computer.refused("view", json!({"path": "f", "view_range": range}), "not valid").await;
    }
}

#[tokio::test]
async fn a_file_as_people_save_it_looks_like_a_clean_one_or_names_the_cause() {
    let computer = Computer::start().await;
    let cases: [(&[u8], &str); 3] = [
        (b"\xEF\xBB\xBFa\r\nb\r\n", "     1\ta\n     2\tb\n"),
        (b"caf\xE9\n", "     1\tcaf\u{FFFD}\n"),
        (b"", "[Empty file]"),
    ];
    for (content, shown) in cases {
        computer.home().write("f", content).unwrap();
        assert_eq!(computer.ok("view", json!({"path": "f"})).await, shown);
    }
    for (content, cause) in [(&b"\xFF\xFEa\0"[..], "UTF-16"), (b"\x7FELF\0", "binary")] {
        computer.home().write("f", content).unwrap();
        computer.refused("view", json!({"path": "f"}), cause).await;
    }
}

#[tokio::test]
async fn a_picture_comes_as_an_image_with_a_text_and_a_folder_as_a_list() {
    let computer = Computer::start().await;
    computer.bash(r"mkdir -p d/{a/b/c,.git,node_modules/x}; printf '\x89PNG\r\n\x1a\n' > d/p; touch $'d/x\ny'").await;
    let content = &computer.result("view", json!({"path": "d/p"})).await["content"];
    assert_eq!(content[0]["text"], "Image d/p (image/png, 8 B)");
    assert_eq!(
        content[1],
        json!({"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="})
    );
    let listing = computer.ok("view", json!({"path": "d"})).await.replace("/home/assistant/", "");
    assert_eq!(
        listing,
        "folder\td/a/\nfolder\td/a/b/\nfolder\td/node_modules/\n8 B\td/p\n0 B\t\"d/x\\ny\"\n"
    );
    computer.bash("truncate -s 9M d/p").await;
    computer.refused("view", json!({"path": "d/p"}), "smaller copy").await;
}

#[tokio::test]
async fn a_file_larger_than_the_sandboxs_memory_can_be_viewed_and_edited() {
    let computer = Computer::start_with(Spec { memory_mb: 32, ..Spec::default() }).await;
    computer.bash(r"seq 5000 > f; truncate -s 48M f; printf '\nlast\n' >> f").await;
    computer.ok("str_replace", json!({"path": "f", "old_str": "last", "new_str": "end"})).await;
    assert_eq!(
        computer.ok("view", json!({"path": "f", "view_range": [5002, -1]})).await,
        "  5002\tend\n"
    );
    let long_line = computer.ok("view", json!({"path": "f", "view_range": [5001, 5001]})).await;
    assert!(long_line.len() < 140_000 && long_line.contains("within line 5001"));
}
