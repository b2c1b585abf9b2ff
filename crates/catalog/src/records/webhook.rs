//! The operator's webhook endpoints.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use tollgate_model::{CapabilityName, Timestamp};
use url::Url;
use utoipa::ToSchema;

use crate::holdings::{Record, SHARED};
use crate::settings::web_address;
use crate::update::to_json;
use crate::{Catalog, Error, Secret, Update, parse};

const SECRET_PREFIX: &str = "whsec_";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum EventKind {
    #[serde(rename = "balance.low")]
    LowBalance,
    #[serde(rename = "cap.reached")]
    CapReached,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookSettings {
    pub url: Url,
    /// All of them when omitted.
    #[serde(default = "every_event")]
    pub events: Vec<EventKind>,
}

fn every_event() -> Vec<EventKind> {
    vec![EventKind::LowBalance, EventKind::CapReached]
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Webhook {
    pub name: CapabilityName,
    pub settings: WebhookSettings,
    pub signing_key: [u8; 32],
    pub created_at: Timestamp,
}

impl Webhook {
    /// The signing key, in the form that Standard Webhooks libraries take.
    fn secret(&self) -> Secret {
        format!("{SECRET_PREFIX}{}", BASE64_STANDARD.encode(self.signing_key)).into()
    }
}

impl Catalog {
    /// Gives the signing secret too, but only when the endpoint is new.
    pub async fn write_webhook(
        &self,
        name: &CapabilityName,
        update: &Update,
    ) -> Result<(Webhook, Option<Secret>), Error> {
        self.edit(|edit| {
            let old = edit.read::<Webhook>(SHARED, name.as_str());
            let fields = update.apply(old.map(|old| to_json(&old.settings)));
            let settings: WebhookSettings =
                parse(&fields.ok_or_else(|| Error::not_found(Webhook::KIND, name))?)?;
            web_address("url", settings.url.as_str())?;
            let webhook = Webhook {
                name: name.clone(),
                settings,
                signing_key: old.map_or_else(rand::random, |old| old.signing_key),
                created_at: old.map_or_else(Timestamp::now, |old| old.created_at),
            };
            edit.put(SHARED, name.as_str(), &webhook)?;
            let secret = old.is_none().then(|| webhook.secret());
            Ok((webhook, secret))
        })
        .await
    }

    pub async fn delete_webhook(&self, name: &CapabilityName) -> Result<(), Error> {
        self.edit(|edit| {
            edit.require::<Webhook>(SHARED, name.as_str())?;
            edit.delete::<Webhook>(SHARED, name.as_str());
            Ok(())
        })
        .await
    }
}
