//! A call's arguments as an action, and the steps of each action.

use serde::Deserialize;
use tollgate_sandbox::{HOME, OUTPUTS, Sandbox, UPLOADS};
use tollgate_tool::{Arguments, Call, Reply};
use url::Url;

use crate::driver::Driver;
use crate::error::{Error, Result};
use crate::input::Target;
use crate::snapshot::View;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Read {
        url: Address,
        #[serde(default)]
        offset: usize,
    },
    Navigate {
        url: Address,
    },
    Snapshot {
        #[serde(default)]
        offset: usize,
    },
    Click {
        #[serde(flatten)]
        target: Target,
        #[serde(default)]
        accept_dialog: bool,
    },
    Type {
        #[serde(flatten)]
        target: Target,
        text: String,
        #[serde(default)]
        submit: bool,
        #[serde(default)]
        accept_dialog: bool,
    },
    Screenshot {
        #[serde(default)]
        full_page: bool,
    },
    Pdf {
        path: Option<String>,
    },
}

/// A web page, or a file of the workspace. Chromium's own pages and `javascript:` are neither.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Address(Url);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Self, String> {
        let is_allowed = |url: &Url| match url.scheme() {
            "http" | "https" => true,
            "file" => url.to_file_path().is_ok_and(|path| {
                let is_plain = path.iter().all(|part| part != "..");
                is_plain && [HOME, OUTPUTS, UPLOADS].iter().any(|folder| path.starts_with(folder))
            }),
            _ => false,
        };
        Url::parse(&text).ok().filter(is_allowed).map(Self).ok_or_else(|| {
            format!("`url` must begin with http://, https://, file://{HOME}/ or file://{OUTPUTS}/")
        })
    }
}

impl Action {
    pub fn read(tool: &str, arguments: &Arguments) -> std::result::Result<Self, String> {
        serde_json::from_value(serde_json::json!({tool: arguments.value()}))
            .map_err(|error| format!("The arguments cannot be used: {error}"))
    }

    pub fn opens_a_page(&self) -> bool {
        matches!(self, Self::Read { .. } | Self::Navigate { .. })
    }

    pub fn sends_input(&self) -> bool {
        matches!(self, Self::Click { .. } | Self::Type { .. })
    }

    pub async fn perform(
        &self,
        driver: &mut Driver,
        sandbox: &Sandbox,
        call: &Call,
    ) -> Result<Reply> {
        match self {
            Self::Read { url, offset } => {
                driver.navigate(&url.0).await?;
                driver.show(View::Text, *offset, true).await
            }
            Self::Navigate { url } => {
                driver.navigate(&url.0).await?;
                driver.show(View::Outline, 0, true).await
            }
            Self::Snapshot { offset } => driver.show(View::Outline, *offset, false).await,
            Self::Click { target, accept_dialog } => {
                driver.state.accepts_dialogs = *accept_dialog;
                driver.click(target).await?;
                show_what_followed(driver).await
            }
            Self::Type { target, text, submit, accept_dialog } => {
                driver.state.accepts_dialogs = *accept_dialog;
                driver.type_into(target, text, *submit).await?;
                show_what_followed(driver).await
            }
            Self::Screenshot { full_page } => driver.screenshot(*full_page).await,
            Self::Pdf { path } => driver.print(path.as_deref(), sandbox, call).await,
        }
    }
}

/// The input has had its effect, so failing to show the page must not read as a reason to repeat it.
async fn show_what_followed(driver: &mut Driver) -> Result<Reply> {
    match driver.show(View::Outline, 0, false).await {
        Err(error @ (Error::Refused(_) | Error::Command(_))) => {
            Ok(Reply::text(&format!("Done, but there is no snapshot of what followed. {error}")))
        }
        shown => shown,
    }
}
