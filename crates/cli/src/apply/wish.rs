//! One thing that a file wants, checked by the rules that a node will hold it to.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use tollgate_catalog::{AccountSettings, BUILTIN_CAPABILITIES, GatewaySettings, parse};
use tollgate_connector::Definition;
use tollgate_model::Credits;

use crate::api::{Api, Resource};
use crate::input::{Variables, complete_connector, leaves, read_bytes};
use crate::manage::Name;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plan,
    Account,
    Credits,
    Connector,
    Plugin,
    Skill,
    Gateway,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Credits => "credits",
            _ => self.collection().trim_end_matches('s'),
        }
    }

    /// Its name in the API's paths, and in a file.
    pub fn collection(self) -> &'static str {
        match self {
            Self::Plan => "plans",
            Self::Account | Self::Credits => "accounts",
            Self::Connector => "connectors",
            Self::Plugin => "plugins",
            Self::Skill => "skills",
            Self::Gateway => "gateways",
        }
    }
}

pub struct Wish {
    pub kind: Kind,
    /// `None` for what belongs to no account.
    pub account: Option<Name>,
    pub name: Name,
    /// What to send. It may hold secrets.
    pub body: Value,
    /// What the node shows once the wish is met: with defaults, and without secrets.
    pub shown: Value,
    /// Whether `shown` leaves out secrets, which therefore cannot be compared.
    pub has_secrets: bool,
    /// The fields that the environment had a part in.
    pub private: Vec<String>,
    pub upload: Option<PathBuf>,
}

impl fmt::Display for Wish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.noun(), self.path())
    }
}

impl Wish {
    pub fn new(kind: Kind, account: Option<Name>, name: Name) -> Self {
        let (body, shown, private) = Default::default();
        Self { kind, account, name, body, shown, has_secrets: false, private, upload: None }
    }

    pub fn path(&self) -> String {
        let account = self.account.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
        format!("{account}{}", self.name)
    }

    pub fn resource<'a>(&self, api: &'a Api) -> Resource<'a> {
        api.owned(self.account.as_ref(), self.kind.collection()).at(&self.name)
    }

    /// Takes what a file says. Its relative paths start at `folder`.
    pub fn fill(&mut self, written: Value, folder: &Path, variables: &mut Variables) -> Result<()> {
        let mut expanded = written.clone();
        variables.expand(&mut expanded)?;
        let pairs = leaves(&written).into_iter().zip(leaves(&expanded));
        self.private =
            pairs.filter(|(before, after)| before != after).map(|(at, _)| at.0).collect();
        self.body = if expanded.is_null() { json!({}) } else { expanded };
        if matches!(self.kind, Kind::Connector | Kind::Plugin) {
            let is_builtin = BUILTIN_CAPABILITIES.contains(&self.name.to_string().as_str());
            ensure!(!is_builtin, "that is a built-in capability; choose another name");
        }
        match self.kind {
            Kind::Credits => self.credits(),
            Kind::Plugin | Kind::Skill => self.file(folder),
            Kind::Account => self.account(),
            Kind::Plan | Kind::Gateway => self.gateway(),
            Kind::Connector => self.connector(folder),
        }
    }

    fn credits(&mut self) -> Result<()> {
        let amount = self.body.as_u64().filter(|amount| Credits(*amount) <= Credits::MAX);
        let amount = amount.context("credited should be a whole number, without quotes")?;
        self.shown = json!({"credited": amount});
        Ok(())
    }

    fn file(&mut self, folder: &Path) -> Result<()> {
        let path = folder.join(self.body.as_str().context("it should be the path of a file")?);
        self.shown = json!({"digest": blake3::hash(&read_bytes(&path)?).to_string()});
        self.upload = Some(path);
        Ok(())
    }

    /// The body's fields, without those that are null, which asks for their default.
    fn given(&self) -> Result<Map<String, Value>> {
        let mut fields = self.body.as_object().context("it should be a table of settings")?.clone();
        fields.retain(|_, value| !value.is_null());
        Ok(fields)
    }

    /// Only the fields that are given count, so a file never lifts a suspension by saying nothing.
    fn account(&mut self) -> Result<()> {
        let settings: AccountSettings = parse(&self.given()?.into())?;
        settings.check()?;
        self.shown = only(json!(settings), |field| self.body.get(field).is_some());
        Ok(())
    }

    fn gateway(&mut self) -> Result<()> {
        let mut fields = self.body.as_object().context("it should be a table of settings")?.clone();
        let plan = if self.kind == Kind::Gateway { fields.shift_remove("plan") } else { None };
        let plan: Option<Name> =
            serde_json::from_value(plan.unwrap_or_default()).context("plan")?;
        let settings: GatewaySettings = parse(&fields.into())?;
        settings.check()?;
        self.has_secrets = settings.redacted() != settings;
        self.shown = only(json!(settings.redacted()), |field| {
            plan.is_none() || self.body.get(field).is_some()
        });
        if let Some(plan) = plan {
            self.shown["plan"] = plan.to_string().into();
        }
        Ok(())
    }

    fn connector(&mut self, folder: &Path) -> Result<()> {
        self.body = self.given()?.into();
        complete_connector(&mut self.body, folder)?;
        let definition: Definition = serde_json::from_value(self.body.clone())?;
        definition.validate()?;
        if let Definition::Openapi(api) = &definition {
            let base_url = api.base_url.as_ref().map(|url| url.as_str());
            tollgate_openapi::Api::parse(&api.spec, base_url).context("spec")?;
        }
        self.has_secrets = definition.redacted() != definition;
        self.shown = json!(definition.redacted());
        Ok(())
    }

    /// The part of a node's reply that this wish decides.
    pub fn governed(&self, reply: &Value) -> Value {
        let is_gateway = self.kind == Kind::Gateway;
        let every_setting = if is_gateway { json!(GatewaySettings::default()) } else { json!({}) };
        only(reply.clone(), |field| {
            self.shown.get(field).or(every_setting.get(field)).is_some()
                || (is_gateway && field == "plan" && !reply["plan"].is_null())
        })
    }
}

fn only(mut table: Value, keep: impl Fn(&str) -> bool) -> Value {
    if let Value::Object(fields) = &mut table {
        fields.retain(|field, _| keep(field));
    }
    table
}
