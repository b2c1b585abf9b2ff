//! Plugins and skills, which are uploaded files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Deletion, InAccount, Name, Owner};
use crate::api::{Api, Resource};
use crate::input::read_bytes;
use crate::output::{self, Column, Output};

const PLUGIN_COLUMNS: &[Column] = &[
    ("NAME", "/name"),
    ("VERSION", "/version"),
    ("TOOLS", "/tools#"),
    ("BYTES", "/size"),
    ("UPLOADED", "/created_at"),
];
const VERSION_COLUMNS: &[Column] = &[
    ("VERSION", "/version"),
    ("SERVING", "/serving"),
    ("BYTES", "/size"),
    ("UPLOADED", "/created_at"),
    ("DIGEST", "/digest"),
];
const SKILL_COLUMNS: &[Column] =
    &[("NAME", "/name"), ("BYTES", "/size"), ("DESCRIPTION", "/description")];

async fn upload(member: Resource<'_>, file: &Path, doing: &str) -> Result<Value> {
    Ok(output::waiting(doing, member.upload(read_bytes(file)?)).await?)
}

#[derive(Args)]
pub struct Plugins {
    #[command(subcommand)]
    action: PluginAction,
    #[command(flatten)]
    owner: Owner,
}

#[derive(Subcommand)]
enum PluginAction {
    /// List them all
    #[command(alias = "ls")]
    List,
    /// Show the version that serves
    #[command(alias = "show")]
    Get { name: Name },
    /// Make a component or a .npack the next version
    #[command(aliases = ["add", "create"])]
    Upload { name: Name, file: PathBuf },
    /// List the versions that are kept
    Versions { name: Name },
    /// Serve another version
    Rollback {
        name: Name,
        /// [default: the one before the one that serves]
        version: Option<u64>,
    },
    /// Delete one
    #[command(alias = "rm")]
    Delete(Deletion),
}

impl Plugins {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let all = self.owner.find(api, "plugins").await?;
        let show = |mut plugin: Value| {
            if !out.json {
                plugin["versions"] = numbers(&plugin).collect();
            }
            out.record(&plugin)
        };
        match self.action {
            PluginAction::List => out.table(all.all().await?, PLUGIN_COLUMNS),
            PluginAction::Get { name } => show(all.at(name).get().await?),
            PluginAction::Upload { name, file } => {
                show(upload(all.at(name), &file, "Uploading and compiling").await?)
            }
            PluginAction::Versions { name } => {
                let plugin = all.at(name).get().await?;
                let mut versions = plugin["versions"].as_array().cloned().unwrap_or_default();
                for each in &mut versions {
                    each["serving"] = (each["version"] == plugin["version"]).into();
                }
                out.table(versions, VERSION_COLUMNS)
            }
            PluginAction::Rollback { name, version } => {
                let (member, plugin) = (all.at(&name), all.at(&name).get().await?);
                let earlier = numbers(&plugin).filter(|n| Some(*n) < plugin["version"].as_u64());
                let version = version.or(earlier.max());
                let version = version.with_context(|| format!("{name} has no earlier version"))?;
                let plugin = member.write(Method::PATCH, &json!({"version": version})).await?;
                out.done(&plugin, format_args!("{name} now serves version {version}"))
            }
            PluginAction::Delete(deletion) => {
                deletion.run(&all, "plugin", " with all its versions", out).await
            }
        }
    }
}

fn numbers(plugin: &Value) -> impl Iterator<Item = u64> {
    let versions = plugin["versions"].as_array().into_iter().flatten();
    versions.filter_map(|each| each["version"].as_u64())
}

#[derive(Args)]
pub struct Skills {
    #[command(subcommand)]
    action: SkillAction,
    #[command(flatten)]
    account: InAccount,
}

#[derive(Subcommand)]
enum SkillAction {
    /// List them all
    #[command(alias = "ls")]
    List,
    /// Add or replace one, from a zip or tar.gz archive with a SKILL.md
    #[command(aliases = ["add", "create"])]
    Upload { name: Name, file: PathBuf },
    /// Delete one
    #[command(alias = "rm")]
    Delete(Deletion),
}

impl Skills {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let all = self.account.find(api).await?.at("skills");
        match self.action {
            SkillAction::List => out.table(all.all().await?, SKILL_COLUMNS),
            SkillAction::Upload { name, file } => {
                out.record(&upload(all.at(name), &file, "Uploading").await?)
            }
            SkillAction::Delete(deletion) => deletion.run(&all, "skill", "", out).await,
        }
    }
}
