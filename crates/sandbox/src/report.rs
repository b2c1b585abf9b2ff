//! What this machine can enforce, in words for start-up and `doctor`.

use std::fmt::{self, Display};

/// How one limit holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Enforcement {
    /// The kernel refuses to pass it.
    Hard { by: &'static str },
    /// The node measures, and acts once it has been passed.
    Polled { because: String },
}

impl Enforcement {
    pub fn is_hard(&self) -> bool {
        matches!(self, Self::Hard { .. })
    }
}

impl Display for Enforcement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hard { by } => write!(f, "hard ({by})"),
            Self::Polled { because } => write!(f, "polled ({because})"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Report {
    pub memory: Enforcement,
    pub cpu: Enforcement,
    pub processes: Enforcement,
    pub disk: Enforcement,
    /// Whether the kernel has Landlock, a second wall behind the read-only mounts.
    pub landlock: bool,
}

impl Report {
    pub fn limits(&self) -> [(&'static str, &Enforcement); 4] {
        [
            ("memory", &self.memory),
            ("CPU", &self.cpu),
            ("process", &self.processes),
            ("disk", &self.disk),
        ]
    }

    pub fn all_hard(&self) -> bool {
        self.limits().iter().all(|(_, limit)| limit.is_hard())
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let landlock = if self.landlock { ", Landlock" } else { "; this kernel has no Landlock" };
        write!(f, "isolation: namespaces, seccomp{landlock}")?;
        self.limits().iter().try_for_each(|(name, limit)| write!(f, "\n{name} limit: {limit}"))
    }
}

/// Why this node can host no sandboxes.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}. {fix}")]
pub struct Unavailable {
    pub cause: String,
    pub fix: String,
}

const APPARMOR_PROFILE: &str = include_str!("../../../deploy/apparmor/tollgate");

impl Unavailable {
    pub(crate) fn new(cause: impl Display, fix: impl Display) -> Self {
        Self { cause: cause.to_string(), fix: fix.to_string() }
    }

    /// A trial sandbox failed. The usual causes are settings that can be read.
    pub(crate) fn isolation(cause: impl Display) -> Self {
        let is = |setting: &str, value: &str| {
            std::fs::read_to_string(format!("/proc/sys/{setting}"))
                .is_ok_and(|text| text.trim() == value)
        };
        let fix = if is("user/max_user_namespaces", "0") {
            "Allow user namespaces: sudo sysctl -w user.max_user_namespaces=15000".into()
        } else if is("kernel/unprivileged_userns_clone", "0") {
            "Allow user namespaces: sudo sysctl -w kernel.unprivileged_userns_clone=1".into()
        } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
            let program = std::env::current_exe().unwrap_or_default();
            let command = apparmor_command(&program.to_string_lossy());
            format!(
                "AppArmor restricts user namespaces here. Allow them to this program: {command}"
            )
        } else {
            "Sandboxes need Linux 5.15 or newer, user namespaces and an unmasked /proc. \
             In a container, that means running it privileged"
                .into()
        };
        Self::new(cause, fix)
    }
}

/// One shell command that installs the shipped profile for the binary at `program`.
fn apparmor_command(program: &str) -> String {
    let rules: Vec<&str> =
        APPARMOR_PROFILE.lines().map(str::trim).filter(|line| !line.starts_with('#')).collect();
    let profile = rules.join(" ").replace("/usr/local/bin/tollgate", program);
    format!(
        "echo '{}' | sudo tee /etc/apparmor.d/tollgate \
         && sudo apparmor_parser -r /etc/apparmor.d/tollgate",
        profile.trim().replace('\'', r"'\''")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_apparmor_command_names_this_binary_whatever_its_path() {
        let command = apparmor_command("/home/o'neil/my tools/tollgate");
        let echo = command.split(" | sudo").next().unwrap();
        let printed = std::process::Command::new("sh").args(["-c", echo]).output().unwrap().stdout;
        assert_eq!(
            String::from_utf8(printed).unwrap().split_whitespace().collect::<Vec<_>>().join(" "),
            "abi <abi/4.0>, profile tollgate \"/home/o'neil/my tools/tollgate\" \
             flags=(unconfined) { userns, }"
        );
    }
}
