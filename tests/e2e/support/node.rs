//! A `tollgate serve` process with a data folder of its own, and its admin API.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use reqwest::Method;
use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Answer, Client, eventually};

pub const ADMIN_TOKEN: &str = "an-admin-token-that-only-the-tests-know";

/// How to start a node. Starting it again opens the same data folder.
#[derive(Clone)]
pub struct Launch {
    pub folder: Arc<TempDir>,
    args: Vec<String>,
    env: Vec<(String, String)>,
    user: Option<u32>,
}

impl Launch {
    /// Each node has a loopback address to itself, so no other test takes its ports while it restarts.
    pub fn new() -> Self {
        let [a, b, c]: [u8; 3] = std::array::from_fn(|_| rand::random_range(1..255));
        let folder = Arc::new(tempfile::tempdir().unwrap());
        let data = folder.path().join("data");
        Self { folder, args: Vec::new(), env: Vec::new(), user: None }
            .env("TOLLGATE_LISTEN", format!("127.{a}.{b}.{c}:0"))
            .env("TOLLGATE_ADMIN_LISTEN", format!("127.{a}.{b}.{c}:0"))
            .env("TOLLGATE_DATA_DIR", data.to_str().unwrap())
            .env("TOLLGATE_ADMIN_TOKEN", ADMIN_TOKEN)
    }

    pub fn args<const N: usize>(mut self, args: [&str; N]) -> Self {
        self.args.extend(args.map(Into::into));
        self
    }

    /// An empty value counts as unset.
    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.retain(|(other, _)| other != name);
        self.env.extend(
            Some((name.into(), value.into())).filter(|(_, value): &(_, String)| !value.is_empty()),
        );
        self
    }

    /// Runs it as an ordinary user, which it already does unless the tests run as root.
    pub fn unprivileged(mut self) -> Self {
        if rustix::process::geteuid().is_root() {
            let user = rand::random_range(50_000..60_000);
            std::os::unix::fs::chown(self.folder.path(), Some(user), Some(user)).unwrap();
            // The build folder may be closed to that user.
            std::fs::copy(env!("CARGO_BIN_EXE_tollgate"), self.path("tollgate")).unwrap();
            std::fs::set_permissions(self.path("tollgate"), PermissionsExt::from_mode(0o755))
                .unwrap();
            self.user = Some(user);
        }
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Any subcommand, with this node's environment.
    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(
            self.user.map_or(env!("CARGO_BIN_EXE_tollgate").into(), |_| self.path("tollgate")),
        );
        command
            .arg(subcommand)
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/usr/sbin:/bin")
            .env("HOME", self.folder.path());
        command.envs(self.env.iter().cloned()).current_dir(self.folder.path()).stdin(Stdio::null());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub async fn start(self) -> Node {
        self.try_start().await.unwrap_or_else(|log| panic!("the node did not start: {log}"))
    }

    /// The error is what it wrote before it gave up.
    pub async fn try_start(self) -> Result<Node, String> {
        let run = rand::random::<u32>();
        let (out, log) = (self.path(&format!("{run}.out")), self.path(&format!("{run}.log")));
        let create = |path: &Path| std::fs::File::create(path).unwrap();
        let mut command = self.command("serve");
        command.args(&self.args).stdout(create(&out)).stderr(create(&log));
        // A binary that was just copied is busy until every fork that saw it open has gone on to its exec.
        let child = eventually("the binary can be run", async || match command.spawn() {
            Err(error) if error.kind() == std::io::ErrorKind::ExecutableFileBusy => None,
            spawned => Some(spawned.unwrap()),
        });
        let mut node = Node {
            child: child.await,
            launch: self,
            log,
            mcp: String::new(),
            admin: String::new(),
            welcome: String::new(),
        };
        let welcome = eventually("the node is ready or has exited", async || {
            let welcome = std::fs::read_to_string(&out).unwrap();
            if welcome.contains("Console") {
                Some(Some(welcome))
            } else {
                node.child.try_wait().unwrap().map(|_| None)
            }
        });
        node.welcome = welcome.await.ok_or_else(|| node.log())?;
        let after = |labels: &[&str]| {
            node.welcome
                .split_whitespace()
                .skip_while(|word| !labels.contains(word))
                .nth(1)
                .unwrap()
                .to_owned()
        };
        (node.mcp, node.admin) =
            (after(&["MCP", "Probes"]), after(&["Console"]).trim_end_matches('/').into());
        Ok(node)
    }
}

pub struct Node {
    child: Child,
    pub launch: Launch,
    log: PathBuf,
    /// The URL of `/mcp`, or of `/ready` on a node that is no gateway.
    pub mcp: String,
    /// The admin port's URL, with no last slash.
    pub admin: String,
    /// What it printed when it was ready.
    pub welcome: String,
}

impl Node {
    pub async fn start() -> Self {
        Launch::new().start().await
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// The URL of a path on the MCP port.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.mcp.rsplit_once('/').unwrap().0)
    }

    pub fn address(&self) -> String {
        authority(&self.mcp)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the node exits", async || self.child.try_wait().unwrap()).await
    }

    /// Starts it again on the same ports and data, after `kill -9` if it is still running.
    pub async fn restart(&mut self) {
        let _ = self.child.kill();
        self.exit().await;
        let launch = self
            .launch
            .clone()
            .env("TOLLGATE_LISTEN", self.address())
            .env("TOLLGATE_ADMIN_LISTEN", authority(&self.admin));
        *self = launch.start().await;
    }

    /// A request to the admin API, to be sent with [`Answer::of`].
    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        super::client::http()
            .request(method, format!("{}{path}", self.admin))
            .bearer_auth(ADMIN_TOKEN)
    }

    /// An admin request that must succeed.
    pub async fn admin(&self, method: Method, path: &str, body: Value) -> Value {
        let request = self.request(method, path);
        let answer = Answer::of(if body.is_null() { request } else { request.json(&body) }).await;
        assert!((200..300).contains(&answer.status), "{path}: {answer:?}");
        answer.json()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.admin(Method::GET, path, Value::Null).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Value {
        self.admin(Method::PUT, path, body).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.admin(Method::POST, path, body).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Value {
        self.admin(Method::PATCH, path, body).await
    }

    pub async fn delete(&self, path: &str) {
        self.admin(Method::DELETE, path, Value::Null).await;
    }

    /// Makes an account with `credits` and its gateway `main`, and gives a client with the key of `alice`.
    pub async fn tenant(&self, account: &str, credits: u64, gateway: Value) -> Client {
        self.put(&format!("/v1/accounts/{account}"), json!({})).await;
        if credits > 0 {
            self.post(&format!("/v1/accounts/{account}/credits"), json!({"amount": credits})).await;
        }
        self.put(&format!("/v1/accounts/{account}/gateways/main"), gateway).await;
        self.key(account, json!({"subject": "alice"})).await
    }

    /// A client with a new key of the account's gateway `main`.
    pub async fn key(&self, account: &str, key: Value) -> Client {
        let made = self.post(&format!("/v1/accounts/{account}/gateways/main/keys"), key).await;
        Client::new(&self.mcp).with_key(made["key"].as_str().unwrap())
    }

    /// The account's call records, newest first.
    pub async fn calls(&self, account: &str) -> Vec<Value> {
        let mut all = Vec::new();
        let mut cursor = String::new();
        loop {
            let mut page =
                self.get(&format!("/v1/accounts/{account}/calls?limit=1000{cursor}")).await;
            all.append(page["items"].as_array_mut().unwrap());
            let Some(next) = page["next_cursor"].as_str() else { return all };
            cursor = format!("&cursor={next}");
        }
    }

    /// Waits until no hold is open, checks that the account's books add up, and gives what it has spent.
    pub async fn settled(&self, account: &str) -> i64 {
        let path = format!("/v1/accounts/{account}");
        let totals = eventually("every hold has ended", async || {
            Some(self.get(&path).await).filter(|totals| totals["held"] == 0)
        })
        .await;
        let [credited, balance, spent] =
            ["credited", "balance", "spent"].map(|name| totals[name].as_i64().unwrap());
        assert_eq!(credited, balance + spent, "{totals}");
        assert_eq!(
            self.calls(account)
                .await
                .iter()
                .map(|call| call["cost"].as_i64().unwrap())
                .sum::<i64>(),
            spent
        );
        spent
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // A clean stop takes its cgroups with it. A node that was paused must be woken to hear it.
        if self.child.try_wait().unwrap().is_none() {
            [Signal::CONT, Signal::TERM, Signal::INT]
                .into_iter()
                .for_each(|signal| self.signal(signal));
            for _ in 0..500 {
                if self.child.try_wait().unwrap().is_some() {
                    break;
                }
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
        if std::thread::panicking() {
            eprintln!("--- the node's log:\n{}", self.log());
        }
    }
}

fn authority(url: &str) -> String {
    url.split('/').nth(2).unwrap().into()
}
