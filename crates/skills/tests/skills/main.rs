//! Skills on a real disk, with the real pip and the real libraries.

mod installing;
mod scripts;
mod uploads;

use std::path::PathBuf;

use tollgate_model::{AccountId, CallId};
use tollgate_skills::Skills;
use tollgate_tool::Call;

const RUN_A_SCRIPT: &str = "python3 /mnt/skills/public/docx/scripts/create_report.py --out r.docx";

fn account() -> AccountId {
    "acme".parse().unwrap()
}

fn new_call() -> Call {
    Call::new(CallId::mint(), account(), "g".parse().unwrap(), "c".parse().unwrap())
}

/// `text` with each path of a sandbox replaced by the host's.
async fn on_host(skills: &Skills, text: &str) -> String {
    let mounts = skills.mounts(&account()).await.unwrap();
    mounts.iter().fold(text.into(), |text, (host, inside)| {
        text.replace(inside.to_str().unwrap(), host.to_str().unwrap())
    })
}

async fn host_path(skills: &Skills, path: &str) -> PathBuf {
    on_host(skills, path).await.into()
}

/// The test tools' Python, which has the libraries.
fn tools_python() -> PathBuf {
    let default = || std::env::home_dir().unwrap().join(".cache/tollgate-test-tools");
    let tools = std::env::var_os("TOLLGATE_TEST_TOOLS").map_or_else(default, PathBuf::from);
    let python = tools.join("python/bin/python3");
    assert!(python.exists(), "{} is missing: run scripts/test", python.display());
    python
}
