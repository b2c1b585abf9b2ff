//! The command line, run against a real node.

mod apply;
mod backup;
mod call;
mod connect;
mod import;
mod manage;

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::Value;

use crate::support::node::Launch;

/// `tollgate WORDS`, in the node's folder and environment.
fn tollgate(launch: &Launch, words: &str) -> Command {
    let mut words = words.split(' ');
    let mut command = launch.command(words.next().unwrap());
    command.args(words);
    command
}

#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    out: String,
    err: String,
}

trait Run {
    fn run(&mut self) -> Ran;

    #[track_caller]
    fn ok(&mut self) -> String {
        let ran = self.run();
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.out
    }

    /// Gives what it wrote to stderr.
    #[track_caller]
    fn fails(&mut self, code: i32) -> String {
        let ran = self.run();
        assert_eq!(ran.code, Some(code), "{ran:?}");
        ran.err
    }

    fn json(&mut self) -> Value;
}

impl Run for Command {
    fn run(&mut self) -> Ran {
        let output = self.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Ran { code: output.status.code(), out, err }
    }

    #[track_caller]
    fn json(&mut self) -> Value {
        serde_json::from_str(&self.arg("--json").ok()).unwrap()
    }
}

/// A command that goes on while the test reads its output.
struct Running {
    child: Child,
    out: Option<BufReader<ChildStdout>>,
}

impl Running {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        Self { out: child.stdout.take().map(BufReader::new), child }
    }

    fn line(&mut self) -> String {
        self.out.as_mut().unwrap().lines().next().expect("the output has ended").unwrap()
    }

    async fn exit_code(&mut self) -> Option<i32> {
        let exit = async || self.child.try_wait().unwrap();
        crate::support::eventually("the command exits", exit).await.code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn save(launch: &Launch, name: &str, contents: impl AsRef<[u8]>) {
    std::fs::write(launch.path(name), contents).unwrap();
}

/// A plugin whose tool `answer` gives `number`.
fn plugin(number: u32) -> Vec<u8> {
    let text = format!(
        r#"(component
            (core module $code (func (export "answer") (result i32) i32.const {number}))
            (core instance $live (instantiate $code))
            (func (export "answer") (result u32) (canon lift (core func $live "answer"))))"#
    );
    wat::parse_str(text).unwrap()
}
