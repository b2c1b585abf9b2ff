//! Letting someone in: a client to a gateway, or a person to the console.

mod clients;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use url::Url;

use self::clients::Client;
use crate::api::{Api, Resource};
use crate::manage::keys::KeySettings;
use crate::manage::{InGateway, Name};
use crate::output::{self, Output, cell};

#[derive(Args)]
pub struct Connect {
    #[arg(ignore_case = true)]
    client: Client,
    /// What the client calls this server
    #[arg(long, default_value = "tollgate")]
    name: Name,
    #[command(flatten)]
    gateway: InGateway,
    #[command(flatten)]
    key: KeySettings,
}

impl Connect {
    pub async fn run(mut self, api: &Api, out: Output) -> Result<()> {
        let gateway = self.gateway.find(api).await?;
        let url = endpoint(&gateway).await?;
        // A second key for the same client then finds the files of the first.
        self.key.subject.get_or_insert(self.client.name().parse()?);
        self.key.delegates |= self.client == Client::OpenWebui;
        let minted = self.key.mint(&gateway).await?;
        let [id, key, subject] = ["id", "key", "subject"].map(|field| cell(&minted[field]));
        let configuration = self.client.configuration(&self.name.to_string(), &url, &key);
        let guidance = self.client.guidance();
        output::note(format_args!(
            "Made the key {id} for the subject {subject}. It is shown only this once.\n{guidance}\n"
        ));
        let reply = json!({"id": id, "key": key, "url": url, "configuration": configuration});
        out.done(&reply, configuration)
    }
}

/// Where a gateway's callers send their requests.
pub async fn endpoint(gateway: &Resource<'_>) -> Result<Url> {
    let url = gateway.get().await?["url"].take();
    serde_json::from_value(url).context("the node gave no address for the gateway")
}

#[derive(Args)]
pub struct Console {}

impl Console {
    pub async fn run(self, api: &Api, out: Output) -> Result<()> {
        let login = api.at("logins").post().await?;
        let link = format!("{}{}", api.url().as_str().trim_end_matches('/'), cell(&login["path"]));
        let expiry = &login["expires_at"];
        output::note(format_args!("This link signs in once, until {}:", cell(expiry)));
        out.done(&json!({"url": link, "expires_at": expiry}), link)
    }
}
