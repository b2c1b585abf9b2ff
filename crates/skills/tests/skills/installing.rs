use std::io::{Cursor, Write};
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tollgate_skills::{Python, Skills};
use tollgate_tool::{Failure, Listener, NoListener, Notice, Question, RpcError};
use zip::write::SimpleFileOptions;

use crate::{RUN_A_SCRIPT, host_path, new_call, tools_python};

const PACKAGES: &str = "/mnt/skills/python/site-packages";

/// An operator's pip, configured to use only the wheels in a folder.
fn offline(path: &Path, wheels: &Path) -> Option<Python> {
    let env = vec![("PIP_NO_INDEX".into(), "1".into()), ("PIP_FIND_LINKS".into(), wheels.into())];
    Some(Python { path: path.into(), env })
}

/// A wheel for each pinned library, with one empty module in it.
fn write_wheels(folder: &Path) {
    let requirements = include_str!("../../../../skills/requirements.txt");
    for (name, version) in requirements.lines().filter_map(|line| line.split_once("==")) {
        let name = name.replace('-', "_");
        let info = format!("{name}-{version}.dist-info");
        let mut wheel = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (path, text) in [
            (format!("{name}.py"), String::new()),
            (
                format!("{info}/METADATA"),
                format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"),
            ),
            (format!("{info}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n".into()),
            (format!("{info}/RECORD"), String::new()),
        ] {
            wheel.start_file(path, SimpleFileOptions::default()).unwrap();
            wheel.write_all(text.as_bytes()).unwrap();
        }
        let file = folder.join(format!("{name}-{version}-py3-none-any.whl"));
        std::fs::write(file, wheel.finish().unwrap().into_inner()).unwrap();
    }
}

#[derive(Default)]
struct Heard(Mutex<Vec<Notice>>);

impl Listener for Heard {
    fn notify(&self, notice: Notice) {
        self.0.lock().push(notice);
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Result<Value, RpcError>> {
        NoListener.ask(question)
    }
}

#[tokio::test]
async fn libraries_are_installed_once_even_for_a_python_without_pip() {
    let [data, wheels, bare] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let mut venv = std::process::Command::new(tools_python());
    assert!(
        venv.args(["-m", "venv", "--without-pip"]).arg(bare.path()).status().unwrap().success()
    );
    let open = async |path: &Path| {
        let mut python = offline(&bare.path().join("bin/python3"), wheels.path()).unwrap();
        python.env.push(("PATH".into(), path.into()));
        Skills::with_python(data.path(), Some(python)).await.unwrap()
    };
    let refusal =
        async |skills: &Skills| skills.prepare_for(RUN_A_SCRIPT, &new_call()).await.unwrap_err();
    assert!(refusal(&open(wheels.path()).await).await.to_string().contains("has no pip"));

    // With no index, only what is sure to need the libraries fails, and nothing half-made shows.
    let skills = open(tools_python().parent().unwrap()).await;
    assert!(refusal(&skills).await.to_string().contains("cannot reach a package index"));
    skills.prepare_for("python3 -c 'print(1)'", &new_call()).await.unwrap();
    let packages = host_path(&skills, PACKAGES).await;
    assert!(!packages.exists());

    // Saving a script tries again, and the installation outlives a call that waited for it.
    write_wheels(wheels.path());
    let (stopped, mut watched, heard) = (new_call(), new_call(), Arc::new(Heard::default()));
    stopped.stop.cancel();
    skills.anticipate("import openpyxl");
    assert_eq!(skills.prepare_for("python3 mine.py", &stopped).await, Err(Failure::Stopped));
    (watched.listener, watched.client.wants_progress) = (heard.clone(), true);
    skills.prepare_for("python3 mine.py", &watched).await.unwrap();
    assert!(packages.join("openpyxl.py").exists());
    let heard = format!("{:?}", heard.0.lock());
    assert!(heard.contains("Installing the skills'") && heard.contains("total: Some"), "{heard}");

    // After a restart, pip is not needed.
    open(wheels.path()).await.prepare_for(RUN_A_SCRIPT, &new_call()).await.unwrap();
}

#[tokio::test]
async fn nothing_is_installed_for_a_python_that_has_them() {
    let data = tempfile::tempdir().unwrap();
    let skills =
        Skills::with_python(data.path(), offline(&tools_python(), data.path())).await.unwrap();
    skills.prepare_for(RUN_A_SCRIPT, &new_call()).await.expect("run scripts/test");
    assert!(!host_path(&skills, PACKAGES).await.exists());
}
