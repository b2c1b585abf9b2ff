//! Finding Claude Code, and an agent's command line and environment.

use std::path::{Path, PathBuf};

use serde_json::{Map, json};
use tollgate_sandbox::{Mount, Program};

use crate::Setup;
use crate::task::Task;

pub(crate) const NOT_INSTALLED: &str = "Claude Code is not installed for this sandbox. Do the task \
    with the other tools, or ask the operator to install it or name it with --claude-code";

const INSIDE: &str = "/opt/claude-code/claude";

/// Each value is joined to its flag, so that none can be taken for another flag.
const CLAUDE_CODE_FLAGS: [&str; 10] = [
    "-p",
    "--output-format=stream-json",
    "--verbose",
    // Nobody is there to ask, and the sandbox is what confines it.
    "--permission-mode=bypassPermissions",
    "--strict-mcp-config",
    "--mcp-config={mcp_config}",
    "--model={model}",
    "--max-turns={max_turns}",
    "--resume={session_id}",
    "--append-system-prompt=Put files for the user in /mnt/user-data/outputs. The user's own are \
     in /mnt/user-data/uploads. Folders under /mnt/skills/public and /mnt/skills/user each have a \
     SKILL.md that explains one kind of task.",
];

/// Stands where an agent wants a key. The real one is added outside the sandbox.
const NO_SECRET: &str = "added-by-the-proxy";

/// Claude Code's program on the host. It is one file, so sandboxes are shown that file alone.
#[derive(Debug, Clone)]
pub struct ClaudeCode(PathBuf);

impl ClaudeCode {
    /// The `setting` if there is one, or else the first `claude` on `PATH`.
    pub fn find(setting: Option<&Path>) -> Option<Self> {
        let search = std::env::var_os("PATH").unwrap_or_default();
        let candidates = match setting {
            Some(path) => vec![path.to_owned()],
            None => std::env::split_paths(&search).map(|folder| folder.join("claude")).collect(),
        };
        let path = candidates.into_iter().find(|path| path.is_file())?;
        std::path::absolute(path).ok().map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// `None` if it has been uninstalled, which must not keep sandboxes from starting.
    pub fn mount(&self) -> Option<Mount> {
        self.0.is_file().then(|| Mount { host: self.0.clone(), inside: INSIDE.into() })
    }
}

/// The agent's program and its input. `origin` is where the proxy answers for this call.
pub(crate) fn program(setup: &Setup, task: Task, origin: &str) -> (Program, String) {
    let claude_code = || {
        let program = if setup.claude_code.is_some() { INSIDE } else { "claude" };
        [program].iter().chain(&CLAUDE_CODE_FLAGS).map(|word| word.to_string()).collect()
    };
    let template: Vec<String> = setup.command.clone().unwrap_or_else(claude_code);
    let servers = setup.mcp_servers.iter().map(|(name, _)| {
        (name.clone(), json!({"type": "http", "url": format!("{origin}/mcp/{name}")}))
    });
    let values = [
        ("{prompt}", Some(task.prompt.clone())),
        ("{model}", task.model.or_else(|| setup.model.clone())),
        ("{max_turns}", Some(task.max_turns.unwrap_or(setup.max_turns).to_string())),
        ("{session_id}", task.session_id),
        ("{mcp_config}", Some(json!({"mcpServers": Map::from_iter(servers)}).to_string())),
        ("{base_url}", Some(origin.into())),
    ];
    let env = [
        ("ANTHROPIC_BASE_URL", origin),
        ("ANTHROPIC_API_KEY", NO_SECRET),
        ("OPENAI_BASE_URL", &format!("{origin}/v1")),
        ("OPENAI_API_KEY", NO_SECRET),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
        ("DISABLE_TELEMETRY", "1"),
        // Its default keeps a caller waiting for minutes on a model that is away.
        ("CLAUDE_CODE_MAX_RETRIES", "4"),
    ];
    let program = Program {
        env: env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        cwd: task.working_directory,
        ..Program::new(template.iter().filter_map(|word| fill(word, &values)))
    };
    let is_in_argv = template.iter().any(|word| word.contains("{prompt}"));
    (program, if is_in_argv { String::new() } else { task.prompt })
}

/// `None` if the word wants a value that the call lacks. A value is never searched for more.
fn fill(mut word: &str, values: &[(&str, Option<String>)]) -> Option<String> {
    let mut filled = String::new();
    while let Some((at, name, value)) =
        values.iter().filter_map(|(name, value)| Some((word.find(name)?, name, value))).min()
    {
        filled += &word[..at];
        filled += value.as_deref()?;
        word = &word[at + name.len()..];
    }
    Some(filled + word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_callers_text_stays_text_and_a_word_with_no_value_is_left_out() {
        let values = [("{a}", Some("{b}".into())), ("{b}", Some("2".into())), ("{c}", None)];
        assert_eq!(fill("{b}-{a}-{d}", &values).unwrap(), "2-{b}-{d}");
        assert_eq!(fill("--flag={c}", &values), None);
    }
}
