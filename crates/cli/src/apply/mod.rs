//! Making the deployment match a file: read and check it all, compare, and only then write.

mod file;
mod step;
mod wish;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

pub use self::step::{Action, Step};
pub use self::wish::{Kind, Wish};
use crate::api::Api;
use crate::input::Variables;
use crate::output::{self, Output};

/// How many things are read from the node at once.
const MAX_READS: usize = 8;

#[derive(Args)]
pub struct Apply {
    /// The file; - is YAML or JSON on standard input
    #[arg(short, long)]
    file: PathBuf,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Apply {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let mut variables = Variables::default();
        let applied = match file::read(&self.file, &mut variables) {
            Ok(wishes) => self.apply(wishes, api, out).await,
            Err(faults) => Err(faults),
        };
        applied.map_err(|error| variables.hide_in(error))
    }

    async fn apply(&self, wishes: Vec<Wish>, api: &Api, out: Output) -> Result<()> {
        check_plans(&wishes, api).await?;
        let plans = stream::iter(wishes).map(|wish| Step::plan(wish, api));
        let steps: Vec<_> =
            output::waiting("Comparing", plans.buffered(MAX_READS).try_collect()).await?;
        let mut report = Report::new(out, self.dry_run);
        for step in &steps {
            if let Err(error) = report.take(step, api).await {
                report.finish()?;
                return Err(error.context("stopped part of the way; apply again to go on"));
            }
        }
        report.finish()
    }
}

/// A gateway may follow a plan of this file, or one that the node has already.
async fn check_plans(wishes: &[Wish], api: &Api) -> Result<()> {
    let plans = wishes.iter().filter(|wish| wish.kind == Kind::Plan);
    let mut known: HashSet<_> = plans.map(Wish::path).collect();
    for wish in wishes {
        if let Some(plan) = wish.shown["plan"].as_str()
            && known.insert(plan.into())
        {
            let exists = api.at("plans").at(plan).find().await?.is_some();
            ensure!(exists, "nothing was applied: {wish}: there is no plan named {plan}");
        }
    }
    Ok(())
}

/// Takes steps, unless it is a dry run, and says so as it goes.
pub struct Report {
    out: Output,
    dry_run: bool,
    taken: Vec<(Action, serde_json::Value)>,
}

impl Report {
    pub fn new(out: Output, dry_run: bool) -> Self {
        Self { out, dry_run, taken: Vec::new() }
    }

    pub async fn take(&mut self, step: &Step, api: &Api) -> Result<()> {
        if !self.dry_run {
            step.take(api).await?;
        }
        self.taken.push((step.action, step.to_json()));
        step.describe().filter(|_| !self.out.json).map(output::line).transpose().map(drop)
    }

    pub fn finish(self) -> Result<()> {
        let count = |action| self.taken.iter().filter(|(taken, _)| *taken == action).count();
        let (created, updated) = (count(Action::Create), count(Action::Update));
        let kept = self.taken.len() - created - updated;
        let summary = match self.dry_run {
            true => format!("Dry run: {created} to create, {updated} to update, {kept} unchanged"),
            false => format!("{created} created, {updated} updated, {kept} unchanged"),
        };
        let steps: Vec<_> = self.taken.into_iter().map(|(_, step)| step).collect();
        self.out.done(&json!({"dry_run": self.dry_run, "steps": steps}), summary)
    }
}
