//! The optional config file. Its values become the flags' defaults, so each setting is described,
//! parsed and checked in one place, and a flag or a variable overrides the file.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::Command;
use toml::Value;

/// Gives the subcommand that is being run the defaults in its `--config` file, if it has one.
pub fn apply(root: Command) -> anyhow::Result<Command> {
    let Ok(matches) = root.clone().ignore_errors(true).try_get_matches() else { return Ok(root) };
    let Some((name, own)) = matches.subcommand() else { return Ok(root) };
    let Ok(Some(path)) = own.try_get_one::<PathBuf>("config") else { return Ok(root) };
    let subcommand = root.find_subcommand(name).expect("it has just matched").clone();
    let subcommand = with_defaults(subcommand, path)
        .with_context(|| format!("in the config file {}", path.display()))?;
    Ok(root.mut_subcommand(name, |_| subcommand))
}

fn with_defaults(mut command: Command, path: &Path) -> anyhow::Result<Command> {
    let table: toml::Table = std::fs::read_to_string(path)?.parse()?;
    for (key, value) in table {
        let id = key.replace('-', "_");
        let Some(flag) =
            command.get_arguments().find(|flag| flag.get_id() == &id && id != "config")
        else {
            bail!("unknown key '{key}'. The keys are the flags that `tollgate serve --help` lists");
        };
        let text = text(&value)
            .with_context(|| format!("'{key}' must be a string, a number or a list of strings"))?;
        // Checked here, so that the error names the file.
        let alone = Command::new("").no_binary_name(true).arg(flag.clone().env(None::<&str>));
        if let Err(error) =
            alone.try_get_matches_from([format!("--{}={text}", id.replace('_', "-"))])
        {
            bail!(
                "{}",
                error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ")
            );
        }
        command = command.mut_arg(id, |flag| flag.default_value(text));
    }
    Ok(command)
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Some(value.to_string()),
        Value::Array(items) => {
            items.iter().map(text).collect::<Option<Vec<_>>>().map(|items| items.join(","))
        }
        Value::Datetime(_) | Value::Table(_) => None,
    }
}
