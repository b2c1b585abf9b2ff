//! A real PostgreSQL server on loopback, for tests. It ends when its value is dropped or the test
//! process dies. Anything that goes wrong here is a panic.
#![forbid(unsafe_code)]

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tempfile::TempDir;

/// PostgreSQL refuses to run as root, so root runs it as this user and group.
const NOBODY: u32 = 65534;
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// Runs the server until its own input closes, and then stops it as a crash would.
const WATCHDOG: &str = r#""$@" & read -r _; kill -QUIT $!; wait"#;

pub struct Postgres {
    folder: TempDir,
    programs: PathBuf,
    user: Option<u32>,
    port: u16,
    databases: AtomicU32,
    server: Mutex<Option<Child>>,
}

impl Postgres {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let user = (folder.path().metadata().unwrap().uid() == 0).then_some(NOBODY);
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        for (name, pem) in
            [("cert.pem", identity.cert.pem()), ("key.pem", identity.signing_key.serialize_pem())]
        {
            let path = folder.path().join(name);
            fs::write(&path, pem).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
            chown(path, user, user).unwrap();
        }
        chown(folder.path(), user, user).unwrap();

        let (databases, server) = Default::default();
        let postgres = Self { folder, programs: programs(), user, port, databases, server };
        let settings =
            ["--username=tollgate", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8"];
        run(postgres.command(postgres.programs.join("initdb")).args(settings).arg("data"));
        postgres.resume();
        postgres
    }

    /// One server for the tests that are running at the moment, none of which may stop it.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Postgres>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        let postgres = shared.upgrade().unwrap_or_else(|| Arc::new(Self::start()));
        *shared = Arc::downgrade(&postgres);
        postgres
    }

    /// Creates an empty database, and gives its URL.
    pub fn new_database(&self) -> String {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        run(self.client("createdb").arg(&name));
        format!("postgres://tollgate@127.0.0.1:{}/{name}?sslmode=disable", self.port)
    }

    /// The self-signed certificate that the server shows, for the name `localhost`.
    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("cert.pem")
    }

    /// One of PostgreSQL's own programs, of the server's version.
    pub fn program(&self, name: &str) -> PathBuf {
        self.programs.join(name)
    }

    /// Stops the server without warning its clients.
    pub fn stop(&self) {
        if let Some(mut server) = self.server.lock().take() {
            // Waiting closes its input first.
            let _ = server.wait();
        }
    }

    /// Starts the server on the same port and data, and waits until it answers.
    pub fn resume(&self) {
        self.stop();
        let log = self.folder.path().join("log");
        let mut server = self.command("sh");
        server.args(["-c", WATCHDOG, "sh"]).arg(self.programs.join("postgres"));
        server.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()]);
        server.args(["--ssl=on", "--ssl_cert_file=../cert.pem", "--ssl_key_file=../key.pem"]);
        server.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap());
        *self.server.lock() = Some(server.spawn().unwrap());

        let started = Instant::now();
        while !self.client("pg_isready").arg("--quiet").status().unwrap().success() {
            assert!(started.elapsed() < START_TIMEOUT, "{}", fs::read_to_string(&log).unwrap());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.folder.path()).env_clear().env("PATH", "/usr/bin:/bin");
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    fn client(&self, program: &str) -> Command {
        let mut command = self.command(self.programs.join(program));
        command.args(["-h", "127.0.0.1", "-U", "tollgate", "-p", &self.port.to_string()]);
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// The folder with `initdb`: Debian's, which is not on `PATH`, or else the test tools'.
fn programs() -> PathBuf {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let default = || Some(std::env::home_dir()?.join(".cache/tollgate-test-tools"));
    let tools = std::env::var_os("TOLLGATE_TEST_TOOLS").map(PathBuf::from).or_else(default);
    let mut folders =
        debian.map(|version| version.path()).chain(tools.map(|tools| tools.join("conda")));
    let found = folders.find(|folder| folder.join("bin/initdb").exists());
    found.expect("PostgreSQL is not installed; run scripts/test").join("bin")
}
