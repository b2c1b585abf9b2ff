//! Running the host's Python and pip, under the operator's own pip configuration.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;

/// In the order of a sandbox's `PATH`.
const INTERPRETERS: [&str; 2] = ["/usr/local/bin/python3", "/usr/bin/python3"];

/// Prints the interpreter's kind, whether it is new enough, and whether it has its arguments.
const PROBE: &str = r#"
import sys, sysconfig
from importlib.metadata import PackageNotFoundError, version
try:
    complete = all(version(pin.split("==")[0]) == pin.split("==")[1] for pin in sys.argv[1:])
except PackageNotFoundError:
    complete = False
print(sysconfig.get_config_var("SOABI"), sys.version_info >= (3, 11), complete)
"#;

/// These go to tenants, so none repeats what pip said of the operator's package index.
#[derive(Debug, thiserror::Error)]
pub(crate) enum InstallError {
    #[error("the node needs Python 3.11 or newer under /usr")]
    NoPython,
    #[error("the node has no pip; the operator can add it, as with `apt install python3-pip`")]
    NoPip,
    #[error(
        "pip could not get them, most likely because the node cannot reach a package index; the \
         node's log has pip's own message"
    )]
    Pip,
    #[error("it took too long")]
    TimedOut,
    #[error("{0}")]
    Io(#[from] io::Error),
}

/// The interpreter that the libraries are for.
#[derive(Debug, Clone)]
pub struct Python {
    pub path: PathBuf,
    /// Added to this process's environment.
    pub env: Vec<(OsString, OsString)>,
}

pub(crate) struct Probe {
    /// Compiled libraries fit only this kind of interpreter.
    pub abi: String,
    pub has_them: bool,
}

impl Python {
    /// Sandboxes see the host's `/usr`, and no other Python that it may have.
    pub fn of_sandboxes() -> Self {
        let is_visible =
            |path: &&str| std::fs::canonicalize(path).is_ok_and(|to| to.starts_with("/usr"));
        let path = INTERPRETERS.into_iter().find(is_visible).unwrap_or(INTERPRETERS[1]);
        Self { path: path.into(), env: Vec::new() }
    }

    pub(crate) async fn probe(&self, pins: &[&str]) -> Result<Probe, InstallError> {
        // -I: neither does a sandbox see the packages in our user's home.
        let output = self.command(&self.path).args(["-I", "-c", PROBE]).args(pins).output().await;
        let output = output.map_err(|_| InstallError::NoPython)?;
        match String::from_utf8_lossy(&output.stdout).split_whitespace().collect::<Vec<_>>()[..] {
            [abi, "True", has_them] => Ok(Probe { abi: abi.into(), has_them: has_them == "True" }),
            _ => Err(InstallError::NoPython),
        }
    }

    /// Installs wheels only, so no package's own code runs on the host.
    pub(crate) async fn install(
        &self,
        pins: &[&str],
        target: &Path,
        mut on_package: impl FnMut(),
    ) -> Result<(), InstallError> {
        let mut pip = self.pip().await?;
        pip.args(["install", "--only-binary=:all:", "--no-deps", "--no-user", "--no-input"]);
        // An operator's `require-virtualenv` guards the system's packages, which this leaves alone.
        pip.env("PIP_REQUIRE_VIRTUALENV", "0").env("PIP_DISABLE_PIP_VERSION_CHECK", "1");
        pip.arg("--target").arg(target).args(pins).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = pip.spawn()?;
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let (stdout, mut stderr) = stdout.zip(stderr).expect("both are piped");
        let progress = async {
            let mut lines = BufReader::new(stdout).split(b'\n');
            while let Some(line) = lines.next_segment().await? {
                if line.starts_with(b"Collecting ") || line.starts_with(b"Processing ") {
                    on_package();
                }
            }
            Ok(())
        };
        let mut complaint = Vec::new();
        let (status, ..) =
            tokio::try_join!(child.wait(), progress, stderr.read_to_end(&mut complaint))?;
        if !status.success() {
            let pip = String::from_utf8_lossy(&complaint);
            tracing::error!(%status, %pip, "the skills' libraries could not be installed");
            return Err(InstallError::Pip);
        }
        Ok(())
    }

    /// Distributions often ship Python without pip. Any other Python's pip can install for it.
    async fn pip(&self) -> Result<Command, InstallError> {
        let own = || {
            let mut pip = self.command(&self.path);
            pip.args(["-P", "-m", "pip"]);
            pip
        };
        let borrowed = || {
            let mut pip = self.command(Path::new("pip3"));
            pip.arg("--python").arg(&self.path);
            pip
        };
        for (mut trial, pip) in [(own(), own()), (borrowed(), borrowed())] {
            if trial.arg("--version").output().await.is_ok_and(|output| output.status.success()) {
                return Ok(pip);
            }
        }
        Err(InstallError::NoPip)
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.envs(self.env.iter().cloned()).stdin(Stdio::null()).kill_on_drop(true);
        command
    }
}
