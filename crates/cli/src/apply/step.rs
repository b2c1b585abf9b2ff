//! The difference between a wish and the deployment, and closing it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};

use super::wish::{Kind, Wish};
use crate::api::Api;
use crate::input::{leaves, read_bytes};
use crate::{manage, output};

/// Longer text, such as an API's description, is shown by its length.
const MAX_SHOWN_BYTES: usize = 400;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    /// Nothing differs that can be seen, but secrets are never read back.
    Resend,
    Keep,
}

#[derive(Serialize)]
struct Change {
    field: String,
    from: Option<Value>,
    to: Option<Value>,
}

pub struct Step {
    pub wish: Wish,
    pub action: Action,
    current: Value,
    changes: Vec<Change>,
}

impl Step {
    pub async fn plan(wish: Wish, api: &Api) -> Result<Self> {
        let reply = wish.resource(api).find().await.with_context(|| wish.to_string())?;
        let current = reply.map(|reply| wish.governed(&reply));
        let mut changes = changes(&wish, current.as_ref());
        let credited = |table: &Value| table["credited"].as_u64().unwrap_or(0);
        if wish.kind == Kind::Credits
            && credited(&wish.shown) <= current.as_ref().map_or(0, credited)
        {
            changes.clear();
        }
        let action = match current {
            None if wish.kind != Kind::Credits => Action::Create,
            _ if !changes.is_empty() => Action::Update,
            _ if wish.has_secrets => Action::Resend,
            _ => Action::Keep,
        };
        Ok(Self { wish, action, current: current.unwrap_or_default(), changes })
    }

    pub async fn take(&self, api: &Api) -> Result<()> {
        let Self { wish, action, current, .. } = self;
        let resource = wish.resource(api);
        let send = async {
            anyhow::Ok(match (wish.kind, action, &wish.upload) {
                (_, Action::Keep, _) => Value::Null,
                (_, _, Some(file)) => resource.upload(read_bytes(file)?).await?,
                (Kind::Credits, ..) => {
                    let [from, to] =
                        [current, &wish.shown].map(|each| each["credited"].as_u64().unwrap_or(0));
                    // Two runs at once see the same gap, and so fill it once.
                    let key = format!("apply:{from}:{to}");
                    resource.at("credits").post_once(&key, &json!({"amount": to - from})).await?
                }
                (Kind::Account, Action::Create, _) => {
                    resource.write(Method::PUT, &wish.shown).await?
                }
                (Kind::Account, ..) => resource.write(Method::PATCH, &wish.shown).await?,
                _ => resource.write(Method::PUT, &wish.body).await?,
            })
        };
        let reply = output::waiting(&format!("Applying {wish}"), send).await;
        manage::warn(wish, &reply.with_context(|| wish.to_string())?);
        Ok(())
    }

    pub fn to_json(&self) -> Value {
        let Self { wish, action, changes, .. } = self;
        json!({"kind": wish.kind.noun(), "name": wish.path(), "action": action, "changes": changes})
    }

    /// `None` when there is nothing to say.
    pub fn describe(&self) -> Option<String> {
        let wish = &self.wish;
        let heading = match self.action {
            Action::Create => format!("+ {wish}"),
            Action::Update => format!("~ {wish}"),
            Action::Resend => format!("= {wish} (its secrets cannot be read, so are sent again)"),
            Action::Keep => return None,
        };
        let lines = self.changes.iter().map(|change| match change {
            Change { field, from: Some(from), to: Some(to) } => format!("{field}: {from} -> {to}"),
            Change { field, from: Some(from), .. } => format!("{field}: {from} -> (unset)"),
            Change { field, to, .. } => format!("{field}: {}", to.as_ref().unwrap_or_default()),
        });
        Some(lines.fold(heading, |text, line| text + "\n    " + &line))
    }
}

fn changes(wish: &Wish, current: Option<&Value>) -> Vec<Change> {
    let mut fields = BTreeMap::<String, [Option<&Value>; 2]>::new();
    for (side, table) in [current, Some(&wish.shown)].into_iter().enumerate() {
        for (field, value) in table.map(leaves).unwrap_or_default() {
            fields.entry(field).or_default()[side] = Some(value);
        }
    }
    fields.retain(|_, [from, to]| from != to);
    // Of something new, the defaults would bury what the file says.
    if current.is_none() && wish.body.is_object() {
        let written: BTreeMap<_, _> = leaves(&wish.body).into_iter().collect();
        fields.retain(|field, _| written.contains_key(field));
    }
    let change = |(field, sides): (String, [Option<&Value>; 2])| {
        let is_private = wish.private.contains(&field);
        let [from, to] = sides.map(|side| side.map(|value| presentable(value, is_private)));
        Change { field, from, to }
    };
    fields.into_iter().map(change).collect()
}

fn presentable(value: &Value, is_private: bool) -> Value {
    match value {
        _ if is_private => "[hidden]".into(),
        Value::String(text) if text.len() > MAX_SHOWN_BYTES => {
            format!("[{} bytes]", text.len()).into()
        }
        _ => value.clone(),
    }
}
