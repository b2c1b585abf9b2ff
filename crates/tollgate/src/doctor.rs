//! `tollgate doctor`: tries what a node would, without touching a node's data.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::ExitCode;

use rustix::fs::Access;

use crate::settings::Settings;
use crate::toolkit::{self, Finding, Verdict};
use crate::{data_dir, tls};

pub async fn run(settings: Settings) -> anyhow::Result<ExitCode> {
    let mut findings = vec![
        folder(&data_dir::locate(settings.data_dir.clone())?),
        port("--listen", settings.listen),
        port("--admin-listen", settings.admin_listen),
    ];
    if let Err(error) = tls::acceptor(&settings) {
        findings.push(Finding::new(Verdict::Problem, format!("{error:#}")));
    }
    // A running node has the real folder's lock.
    let scratch = tempfile::tempdir()?;
    let (toolkit, of_tools) = toolkit::assemble(&settings, scratch.path()).await?;
    if let Some(sandboxes) = toolkit.sandboxes {
        sandboxes.shutdown().await;
    }
    findings.extend(of_tools);
    findings.iter().for_each(|finding| println!("{finding}"));
    Ok(if findings.iter().any(|finding| finding.verdict == Verdict::Problem) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn folder(path: &Path) -> Finding {
    let nearest = path.ancestors().find(|folder| folder.exists()).unwrap_or(path);
    let free = rustix::fs::access(nearest.join("."), Access::WRITE_OK | Access::EXEC_OK)
        .and_then(|()| rustix::fs::statvfs(nearest));
    match free {
        Ok(disk) => {
            let gib = (disk.f_bavail * disk.f_frsize) as f64 / f64::from(1 << 30);
            Finding::new(
                Verdict::Good,
                format!(
                    "The data folder {} can be written, with {gib:.1} GiB free.",
                    path.display()
                ),
            )
        }
        Err(error) => Finding::new(
            Verdict::Problem,
            format!("The data folder {} cannot be written: {error}", path.display()),
        ),
    }
}

fn port(flag: &str, address: SocketAddr) -> Finding {
    match TcpListener::bind(address) {
        Ok(_) => Finding::new(Verdict::Good, format!("{flag} {address} is free.")),
        Err(error) if error.kind() == ErrorKind::AddrInUse => Finding::new(
            Verdict::Note,
            format!("{flag} {address} is in use, as it should be if a node is running."),
        ),
        Err(error) => {
            Finding::new(Verdict::Problem, format!("{flag} {address} cannot be bound: {error}"))
        }
    }
}
