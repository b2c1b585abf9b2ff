//! Files and variables, through the Python example.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use cap_std::fs::Dir;
use serde_json::{Value, json};
use tempfile::TempDir;
use tollgate_egress::Egress;
use tollgate_plugin::Folders;
use tollgate_tool::Failure;

use crate::guests::{example, lasting_node, python};
use crate::harness::{Installed, call_by, npack, reason, text};

struct Notes {
    plugin: Installed,
    root: TempDir,
    folders: Folders,
}

impl Notes {
    async fn new(edit_manifest: impl FnOnce(String) -> String) -> Self {
        let manifest = edit_manifest(String::from_utf8(example("python/noorle.yaml")).unwrap());
        let upload = npack(&[
            ("plugin.wasm", &python().await),
            ("noorle.yaml", manifest.as_bytes()),
            ("world.wit", &example("python/world.wit")),
            (".env", b"A=1\rSIGNATURE=\" by $HOME\"\r\n"),
        ]);
        let root = tempfile::tempdir().unwrap();
        let [home, outputs, uploads] = ["home", "outputs", "uploads"].map(|name| {
            fs::create_dir(root.path().join(name)).unwrap();
            Dir::open_ambient_dir(root.path().join(name), cap_std::ambient_authority()).unwrap()
        });
        let plugin = Installed::on(&lasting_node(Egress::new(Vec::new())), upload).await;
        Self { plugin, root, folders: Folders { home, outputs, uploads } }
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    async fn save(&self, name: &str) -> Result<Value, Failure> {
        let arguments = json!({"name": name, "text": "héllo there"});
        self.plugin.call_as(&call_by("acme"), Some(&self.folders), "save", arguments).await
    }

    async fn read(&self, name: &str) -> Result<Value, Failure> {
        let arguments = json!({"name": name});
        self.plugin.call_as(&call_by("acme"), Some(&self.folders), "read", arguments).await
    }
}

#[tokio::test]
async fn a_python_guest_works_in_its_granted_folder_and_nowhere_else() {
    let notes = Notes::new(|manifest| manifest).await;
    assert_eq!(notes.plugin.names(), ["save", "read"]);
    assert_eq!(notes.plugin.spec("read")["description"], "Reads a note back.");
    assert!(notes.plugin.inspected.tools.iter().all(|it| it.needs_workspace && !it.read_only));

    let saved = notes.save("a").await.unwrap();
    assert_eq!(saved["structuredContent"], json!({"path": "/home/assistant/notes/a", "words": 2}));
    assert_eq!(fs::read_to_string(notes.path("home/notes/a")).unwrap(), "héllo there by $HOME");
    assert_eq!(text(&notes.read("a").await.unwrap()), "héllo there by $HOME");

    let marker = notes.path("marker");
    fs::write(&marker, "outside").unwrap();
    symlink(&marker, notes.path("home/notes/absolute")).unwrap();
    symlink("../../marker", notes.path("home/notes/relative")).unwrap();
    for name in ["absolute", "relative", "../../marker", marker.to_str().unwrap()] {
        assert_eq!(notes.read(name).await.unwrap()["isError"], true, "{name}");
        assert_eq!(notes.save(name).await.unwrap()["isError"], true, "{name}");
    }
    fs::remove_dir_all(notes.path("home/notes")).unwrap();
    symlink("..", notes.path("home/notes")).unwrap();
    assert_eq!(reason(notes.save("marker").await), "workspace_unavailable");
    assert_eq!(fs::read_to_string(marker).unwrap(), "outside");

    let homeless = notes.plugin.call("read", json!({"name": "a"})).await;
    assert_eq!(reason(homeless), "workspace_unavailable");
}

#[tokio::test]
async fn a_read_grant_cannot_write() {
    let notes = Notes::new(|manifest| manifest.replace("[read, write]", "[read]")).await;
    assert!(notes.plugin.inspected.tools.iter().all(|it| it.needs_workspace && it.read_only));
    assert_eq!(notes.read("a").await.unwrap()["isError"], true);
    fs::create_dir(notes.path("home/notes")).unwrap();
    fs::write(notes.path("home/notes/a"), "kept").unwrap();
    assert_eq!(notes.save("a").await.unwrap()["isError"], true);
    assert_eq!(text(&notes.read("a").await.unwrap()), "kept");
}

#[tokio::test]
async fn a_variable_that_is_not_granted_is_not_set() {
    let notes = Notes::new(|manifest| manifest.replace("SIGNATURE", "OTHER")).await;
    notes.save("a").await.unwrap();
    assert_eq!(text(&notes.read("a").await.unwrap()), "héllo there");
}

#[tokio::test]
async fn a_guest_that_is_stuck_opening_a_named_pipe_still_times_out() {
    let notes = Notes::new(|manifest| manifest + "resources: {limits: {timeout: 1s}}").await;
    fs::create_dir(notes.path("home/notes")).unwrap();
    let pipe = notes.path("home/notes/pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, pipe, rustix::fs::Mode::RWXU).unwrap();
    assert_eq!(reason(notes.read("pipe").await), "plugin_timeout");
}
