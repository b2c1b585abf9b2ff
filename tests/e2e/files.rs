//! Files into and out of workspaces, and the links to them.

use std::io::{Cursor, Read};

use reqwest::multipart::{Form, Part};
use reqwest::{Method, Response};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::client::{Answer, http};
use crate::support::node::Launch;
use crate::support::{Client, Node};

const HELLO_MD5: &str = "5d41402abc4b2a76b9719d911017c592";

fn url(client: &Client, path: &str) -> String {
    format!("{}{path}", client.url.trim_end_matches("/mcp"))
}

async fn get(client: &Client, path: &str) -> Answer {
    Answer::of(client.request(Method::GET, &url(client, path))).await
}

async fn upload(client: &Client, path: &str, content: impl Into<Vec<u8>>) -> Answer {
    let form = Form::new().text("note", "first").part("file", Part::bytes(content.into()));
    let request = client.without("content-type").request(Method::POST, &url(client, path));
    Answer::of(request.multipart(form)).await
}

pub async fn store(client: &Client, path: &str, content: impl Into<Vec<u8>>) -> Value {
    let answer = upload(client, path, content).await;
    assert_eq!(answer.status, 200, "{answer:?}");
    answer.json()
}

async fn follow(link: &str) -> Response {
    http().get(link).send().await.unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Through `other`, which may be another node's, what `client`'s tools see and make goes in and out.
pub async fn assert_files_travel(client: &Client, other: &Client) {
    let content: Vec<u8> = (0..3_000_000u32).map(|n| (n % 251) as u8).collect();
    assert_eq!(
        store(other, "/api/uploads/Trip/a%20b/é.bin", content.clone()).await["size"],
        3_000_000
    );
    assert_eq!(store(other, "/api/uploads/trip/manifest", "hello").await["md5"], HELLO_MD5);
    assert_eq!(get(other, "/api/uploads/trip/manifest").await.json()["manifest"], HELLO_MD5);
    let copy = "cp -r /mnt/user-data/uploads/'a b' /mnt/user-data/outputs && echo copied";
    assert_eq!(client.with("x-chat-id", "trip").bash(copy).await.text(), "copied\n");

    let download = other.request(Method::GET, &url(other, "/files/trip/a%20b/é.bin"));
    assert!(download.send().await.unwrap().bytes().await.unwrap() == content);
    let outputs = get(other, "/api/outputs/trip").await.json();
    assert_eq!(outputs["files"][0]["path"], "a b/é.bin");
    let archive = follow(text(&outputs["archive_url"])).await.bytes().await.unwrap();
    let (mut archive, mut unpacked) =
        (zip::ZipArchive::new(Cursor::new(archive)).unwrap(), Vec::new());
    archive.by_name("a b/é.bin").unwrap().read_to_end(&mut unpacked).unwrap();
    assert!(unpacked == content);
    get(other, "/files/trip/absent").await.problem(404);

    // A form that stops half-way replaces nothing. A whole one may come in a single piece.
    let form = other.with("content-type", "multipart/form-data; boundary=b");
    let target = url(other, "/api/uploads/trip/manifest");
    let send = |body: String| Answer::of(form.request(Method::POST, &target).body(body));
    let cut = "--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\nhalf of it";
    send(cut.into()).await.problem(400);
    assert_eq!(get(other, "/api/uploads/trip/manifest").await.json()["manifest"], HELLO_MD5);
    assert_eq!(send(format!("{cut}\r\n--b--\r\n")).await.json()["size"], 10);
}

#[tokio::test]
async fn files_go_in_and_come_out_whole() {
    for launch in [Launch::new(), Launch::new().unprivileged()] {
        let node = launch.start().await;
        let client = node.tenant("acme", 100, json!({})).await;
        assert_files_travel(&client, &client).await;

        store(&client, "/api/outputs/c/abc.txt", "abcdef").await;
        let part = async |range| {
            Answer::of(
                client
                    .request(Method::GET, &url(&client, "/files/c/abc.txt"))
                    .header("range", range),
            )
            .await
        };
        let middle = part("bytes=1-2").await;
        assert_eq!(
            (middle.status, &*middle.body, middle.header("content-range")),
            (206, "bc", "bytes 1-2/6")
        );
        assert_eq!(part("bytes=-2").await.body, "ef");
        part("bytes=6-").await.problem(416);
    }
}

#[tokio::test]
async fn a_large_file_comes_out_whole_in_parts_and_never_short_in_silence() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    client.bash("seq 5000000 > /mnt/user-data/outputs/big").await.result();
    let content: String = (1..=5_000_000).map(|n| format!("{n}\n")).collect();
    let ask = |method| client.request(method, &url(&client, "/files/default/big"));
    assert!(ask(Method::GET).send().await.unwrap().text().await.unwrap() == content);
    let part = ask(Method::GET).header("range", "bytes=7-9000006").send().await.unwrap();
    assert!(part.status() == 206 && part.text().await.unwrap() == content[7..9_000_007]);
    let head = ask(Method::HEAD).send().await.unwrap();
    assert_eq!(head.headers()["content-length"], content.len().to_string());

    let begun = ask(Method::GET).send().await.unwrap();
    client.bash(": > /mnt/user-data/outputs/big").await.result();
    assert!(begun.bytes().await.is_err());
}

#[tokio::test]
async fn a_caller_reaches_only_their_own_workspace() {
    let node = Node::start().await;
    let alice = node.tenant("acme", 100, json!({})).await;
    store(&alice, "/api/outputs/c/secret.txt", "hello").await;
    for path in [
        "/files/c/secret.txt",
        "/files/c/archive",
        "/api/outputs/c",
        "/preview/c",
        "/system-prompt",
    ] {
        get(&Client::new(&node.mcp), path).await.problem(401);
    }
    upload(&Client::new(&node.mcp), "/api/uploads/c/a", "").await.problem(401);
    let bob = node.key("acme", json!({"subject": "bob"})).await;
    for stranger in [&bob, &node.tenant("other", 100, json!({})).await] {
        get(stranger, "/files/c/secret.txt").await.problem(404);
        assert_eq!(get(stranger, "/api/outputs/c").await.json()["files"], json!([]));
    }

    let front_end = node.key("acme", json!({"subject": "chat", "delegates": true})).await;
    let [ann, ben] = ["ann@a.test", "ben@a.test"].map(|user| front_end.with("x-user-email", user));
    store(&ann, "/api/outputs/default/mine.txt", "hello").await;
    get(&ben, "/files/default/mine.txt").await.problem(404);
    let link = get(&ann, "/api/outputs/default").await.json()["files"][0]["url"].take();
    assert_eq!(follow(text(&link)).await.text().await.unwrap(), "hello");

    node.patch("/v1/accounts/acme", json!({"suspended": true})).await;
    get(&alice, "/files/c/secret.txt").await.problem(402);
}

#[tokio::test]
async fn a_link_opens_only_what_it_was_signed_for_and_ends_with_its_key() {
    let node = Node::start().await;
    node.tenant("acme", 100, json!({"capabilities": ["computer", "file"]})).await;
    let key = node.post("/v1/accounts/acme/gateways/main/keys", json!({"subject": "bob"})).await;
    let client = Client::new(&node.mcp).with_key(text(&key["key"])).with("x-chat-id", "c");
    client.bash("cd /mnt/user-data/outputs; echo one > archive; echo two > b").await.result();
    let link = client.call("file_share", json!({"path": "/mnt/user-data/outputs/archive"})).await;
    let link = link.text();
    assert_eq!(follow(link).await.text().await.unwrap(), "one\n");
    let token = link.split_once('?').unwrap().1;
    for path in ["/files/c/b", "/files/d/archive", "/api/outputs/c", "/preview/c"] {
        assert_eq!(follow(&node.url(&format!("{path}?{token}"))).await.status(), 401, "{path}");
    }

    let prompt = get(&client, "/system-prompt").await.body;
    assert!(
        prompt.contains("/mnt/skills/public/docx/SKILL.md: Create")
            && prompt.contains("no network")
    );
    let pattern = prompt.lines().find(|line| line.contains("/files/c/PATH?")).unwrap();
    assert_eq!(follow(&pattern.replace("/PATH", "/b")).await.text().await.unwrap(), "two\n");
    let writing = format!("/api/outputs/c/b?{}", pattern.split_once('?').unwrap().1);
    upload(&Client::new(&node.mcp), &writing, "").await.problem(401);

    node.delete(&format!("/v1/accounts/acme/gateways/main/keys/{}", text(&key["id"]))).await;
    assert_eq!(follow(link).await.status(), 401);
}

#[tokio::test]
async fn what_a_sandbox_writes_can_neither_lead_out_nor_run_on_our_origin() {
    let node = Node::start().await;
    let marker = node.launch.path("marker");
    std::fs::write(&marker, "of the host").unwrap();
    let client = node.tenant("acme", 100, json!({"sandbox": {"disk_mb": 64}})).await;
    let script = format!(
        "cd /mnt/user-data/outputs; ln -s {} host; ln -s ../home/README.md home; ln -s .. up; mkfifo pipe
         echo '<script>alert(1)</script>' > '\"><b>.html'",
        marker.display()
    );
    client.bash(&script).await.result();
    for path in ["host", "home", "up/home/README.md", "pipe"] {
        get(&client, &format!("/files/default/{path}")).await.problem(404);
    }
    get(&client, "/files/default/..%2Fhome%2FREADME.md").await.problem(400);
    upload(&client, "/api/outputs/default/up/home/planted", "x").await.problem(400);

    let outputs = get(&client, "/api/outputs/default").await.json();
    assert_eq!(outputs["total"], 1);
    let page = follow(&format!("{}&view", text(&outputs["files"][0]["url"]))).await;
    assert!(
        page.headers()["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("sandbox; default-src 'none'")
    );
    let preview = follow(text(&outputs["preview_url"])).await.text().await.unwrap();
    assert!(preview.contains("&quot;&gt;&lt;b&gt;.html") && !preview.contains("<b>"));

    client.bash("truncate -s 65M /mnt/user-data/outputs/sparse || truncate -s 40M /mnt/user-data/outputs/{s,t}").await.result();
    assert!(get(&client, "/files/default/archive").await.problem(413).contains("add up"));
}

#[tokio::test]
async fn an_upload_past_the_disk_limit_is_refused_and_leaves_nothing() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({"sandbox": {"disk_mb": 16}})).await;
    // By hand, since the answer comes while the request is still being sent.
    let (mut answer, mut request) =
        tokio::net::TcpStream::connect(node.address()).await.unwrap().into_split();
    let head = format!(
        "POST /api/uploads/c/big HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\n\
         content-type: multipart/form-data; boundary=b\r\ncontent-length: 1000000000\r\n\r\n\
         --b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n",
        client.key
    );
    request.write_all(head.as_bytes()).await.unwrap();
    let send = async { drop(request.write_all(&vec![b'x'; 24 << 20]).await) };
    let mut status = [0; 12];
    tokio::join!(send, answer.read_exact(&mut status)).1.unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
    assert_eq!(get(&client, "/api/uploads/c/manifest").await.json(), json!({}));
}

#[tokio::test]
async fn a_chats_uploads_are_its_resources() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await.with("x-chat-id", "C");
    store(&client, "/api/uploads/c/my%20notes.txt", "hello").await;
    store(&client, "/api/uploads/c/raw.bin", [0, 255]).await;
    store(&client, "/api/uploads/d/other.txt", "hello").await;
    let listed = client.rpc("resources/list", json!({})).await;
    let uris: Vec<_> =
        listed.result()["resources"].as_array().unwrap().iter().map(|r| text(&r["uri"])).collect();
    assert_eq!(uris, ["file://uploads/c/my%20notes.txt", "file://uploads/c/raw.bin"]);
    let read = async |uri| client.rpc("resources/read", json!({"uri": uri})).await;
    assert_eq!(read(uris[0]).await.result()["contents"][0]["text"], "hello");
    assert_eq!(read(uris[1]).await.result()["contents"][0]["blob"], "AP8=");
    assert_eq!(read("file://uploads/d/other.txt").await.error()["message"], "Resource not found");
}

#[tokio::test]
async fn importing_a_chat_twice_copies_it_once_and_keeps_newer_work() {
    let node = Node::start().await;
    let client = node.tenant("acme", 100, json!({})).await;
    let chat = node.launch.path("Chat-1");
    for path in ["uploads/in/a.txt", "outputs/b.txt"] {
        std::fs::create_dir_all(chat.join(path).parent().unwrap()).unwrap();
        std::fs::write(chat.join(path), "hello").unwrap();
    }
    std::os::unix::fs::symlink("../uploads/in/a.txt", chat.join("outputs/link")).unwrap();
    let import = || {
        let mut command = node.launch.command("import-chat");
        command.arg(&chat).args(["--json", "--url", &node.mcp]).env("MCP_API_KEY", &client.key);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    };
    assert_eq!(import(), json!({"copied": 2, "unchanged": 0, "skipped": 1}));
    let client = client.with("x-chat-id", "chat-1");
    let edit = "cd /mnt/user-data; cat uploads/in/a.txt; echo again >> outputs/b.txt";
    assert_eq!(client.bash(edit).await.text(), "hello");
    assert_eq!(import(), json!({"copied": 0, "unchanged": 1, "skipped": 2}));
    assert_eq!(get(&client, "/files/chat-1/b.txt").await.body, "helloagain\n");
}
