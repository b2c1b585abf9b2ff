//! Finds out what this machine can run, for start-up and for `tollgate doctor`.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use tollgate_browser::Chromium;
use tollgate_egress::Egress;
use tollgate_executor::Toolkit;
use tollgate_sandbox::Sandboxes;
use tollgate_skills::Skills;
use tollgate_subagent::ClaudeCode;
use tollgate_web::{SearchProvider, Web};

use crate::settings::{Settings, ToolSettings, command_timeout};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// It works with a limit, or is off until it is configured.
    Note,
    Problem,
}

pub struct Finding {
    pub verdict: Verdict,
    pub text: String,
}

impl Finding {
    pub fn new(verdict: Verdict, text: impl Into<String>) -> Self {
        Self { verdict, text: text.into() }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.verdict {
            Verdict::Good => "ok",
            Verdict::Note => "note",
            Verdict::Problem => "problem",
        };
        write!(f, "{label:8}{}", self.text.trim_end().replace('\n', "\n        "))
    }
}

pub async fn assemble(
    settings: &Settings,
    data_dir: &Path,
) -> anyhow::Result<(Toolkit, Vec<Finding>)> {
    let mut findings = Vec::new();
    let egress = Egress::new(settings.egress_allow.0.clone());
    let web = Web::new(egress.clone(), search_provider(&settings.tools, &mut findings)?);
    let command_timeout = command_timeout()?;
    let sandboxes = sandboxes(&settings.tools, data_dir, &mut findings).await;
    let sandboxes = match sandboxes {
        Some(soft) if settings.cluster.database_url.is_some() && !soft.report().all_hard() => {
            let why = "This worker hosts no sandboxes: a cluster's need hard limits. Run it as root, with cgroups.";
            findings.push(Finding::new(Verdict::Problem, why));
            soft.shutdown().await;
            None
        }
        sandboxes => sandboxes,
    };
    let image = settings.tools.sandbox_image.as_deref();
    let toolkit = Toolkit {
        sandboxes,
        egress,
        web,
        plugin_cache: data_dir.join("plugins"),
        command_timeout,
        skills: Skills::open(data_dir, image).await.context("cannot write the bundled skills")?,
        chromium: chromium(&settings.tools, &mut findings),
        claude_code: claude_code(&settings.tools, &mut findings),
        trust_folder: data_dir.join("trust"),
    };
    Ok((toolkit, findings))
}

/// A program that was asked for by name and is missing is a problem, and any other is only absent.
fn missing(setting: &Option<PathBuf>, text: String) -> Finding {
    Finding::new(if setting.is_some() { Verdict::Problem } else { Verdict::Note }, text)
}

fn chromium(settings: &ToolSettings, findings: &mut Vec<Finding>) -> Option<Chromium> {
    let found = Chromium::find(settings.chromium.as_deref(), settings.sandbox_image.as_deref());
    findings.push(match &found {
        Ok(_) => Finding::new(Verdict::Good, "The browser tools use Chromium."),
        Err(why) => {
            missing(&settings.chromium, format!("The browser tools are not listed: {why}."))
        }
    });
    found.ok()
}

fn claude_code(settings: &ToolSettings, findings: &mut Vec<Finding>) -> Option<ClaudeCode> {
    let found = ClaudeCode::find(settings.claude_code.as_deref());
    findings.push(match &found {
        Some(program) => Finding::new(Verdict::Good, format!("sub_agent runs {}.", program.path().display())),
        None => missing(
            &settings.claude_code,
            "Claude Code was not found, so sub_agent works only where the sandbox image has it or a \
             gateway names another agent. Install it, or name its program with --claude-code."
                .into(),
        ),
    });
    found
}

async fn sandboxes(
    settings: &ToolSettings,
    data_dir: &Path,
    findings: &mut Vec<Finding>,
) -> Option<Sandboxes> {
    let mut config = tollgate_sandbox::Config::new(data_dir);
    config.image.clone_from(&settings.sandbox_image);
    config.free_space_floor_mb = settings.free_space_floor_mb.unwrap_or(config.free_space_floor_mb);
    let started = Sandboxes::start(config).await;
    findings.push(match &started {
        Ok(sandboxes) if sandboxes.report().all_hard() => Finding::new(
            Verdict::Good,
            format!("Sandboxes are isolated, with hard limits.\n{}", sandboxes.report()),
        ),
        Ok(sandboxes) => Finding::new(
            Verdict::Note,
            format!(
                "Sandboxes are isolated, but some limits are only polled.\n{}",
                sandboxes.report()
            ),
        ),
        Err(why) => Finding::new(
            Verdict::Problem,
            format!("Tools that need a sandbox are not listed: {why}"),
        ),
    });
    started.ok()
}

fn search_provider(
    settings: &ToolSettings,
    findings: &mut Vec<Finding>,
) -> anyhow::Result<Option<SearchProvider>> {
    let (name, provider) = match (&settings.searxng_url, &settings.brave_api_key) {
        (Some(url), None) => ("SearXNG", SearchProvider::searxng(url).context("--searxng-url")?),
        (None, Some(key)) => ("Brave", SearchProvider::brave(key).context("--brave-api-key")?),
        (Some(_), Some(_)) => bail!("give --searxng-url or --brave-api-key, not both"),
        (None, None) => {
            findings.push(Finding::new(
                Verdict::Note,
                "web_search is not listed: it needs --searxng-url or --brave-api-key.",
            ));
            return Ok(None);
        }
    };
    findings.push(Finding::new(Verdict::Good, format!("web_search uses {name}.")));
    Ok(Some(provider))
}
