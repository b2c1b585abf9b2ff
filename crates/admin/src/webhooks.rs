//! Delivering the ledger's events, signed as Standard Webhooks specifies.
//!
//! Each delivery waits in a stored outbox under the time that it is due. A node claims one by
//! moving it to a later time, so a crash while sending is just a failed attempt.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use http::header::{CONTENT_TYPE, USER_AGENT};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Notify;
use tollgate_catalog::{Catalog, Error, EventKind, Owner, Shelf, Shelved, Webhook};
use tollgate_egress::{Egress, Reach};
use tollgate_ledger::{Event, Ledger, Occurrence, Shortfall};
use tollgate_model::{CapabilityName, Timestamp};
use tollgate_store::Space;

const OUTBOX: Space = Space::new("webhook-outbox");
const SEND_TIMEOUT: Duration = Duration::from_secs(15);
/// The seconds between one failed attempt and the next: about two days in all.
const RETRY_AFTER: [u64; 9] = [2, 10, 60, 300, 1_800, 7_200, 18_000, 43_200, 86_400];
/// How soon a node notices what another node left in the ledger or the outbox.
const LOOK_EVERY: Duration = Duration::from_secs(30);
const QUEUED_AT_ONCE: usize = 64;
const SENT_AT_ONCE: usize = 32;

#[derive(Clone, Serialize, Deserialize)]
struct Delivery {
    id: String,
    webhook: CapabilityName,
    body: String,
    attempts: usize,
    due: Timestamp,
}

impl Delivery {
    fn key(&self) -> String {
        format!("{:016x}/{}", self.due.0, self.id)
    }
}

struct Outbox<'a> {
    catalog: &'a Catalog,
    waiting: Shelf<Delivery>,
    egress: Egress,
    added: Notify,
}

pub(crate) async fn run(catalog: &Catalog, ledger: &Ledger) {
    let outbox = Outbox {
        catalog,
        waiting: catalog.shelf(OUTBOX),
        egress: Egress::new(Vec::new()),
        added: Notify::new(),
    };
    tokio::join!(outbox.collect(ledger), outbox.deliver());
}

fn message(event: &Event) -> (EventKind, String) {
    let account = &event.account;
    let (kind, data) = match &event.what {
        Occurrence::LowBalance { balance, threshold } => (
            EventKind::LowBalance,
            json!({"account": account, "balance": balance, "threshold": threshold}),
        ),
        Occurrence::CapReached { which, cap, gateway, key, caller } => {
            let scope = match which {
                Shortfall::GatewayCap => "gateway",
                Shortfall::KeyCap => "key",
                Shortfall::CallerCap => "caller",
                Shortfall::RunCap => "run",
                Shortfall::AccountCap | Shortfall::Balance | Shortfall::Suspended => "account",
            };
            (
                EventKind::CapReached,
                json!({"account": account, "scope": scope, "cap": cap, "gateway": gateway, "key": key, "caller": caller}),
            )
        }
    };
    (kind, json!({"type": kind, "timestamp": event.at, "data": data}).to_string())
}

impl Outbox<'_> {
    async fn collect(&self, ledger: &Ledger) {
        loop {
            if let Err(error) = self.take_over(ledger).await {
                tracing::warn!(%error, "webhooks will be queued later");
            }
            let _ = tokio::time::timeout(LOOK_EVERY, ledger.event_raised()).await;
        }
    }

    /// A crash between queueing and forgetting repeats a delivery, under the same id.
    async fn take_over(&self, ledger: &Ledger) -> Result<(), Error> {
        loop {
            let events = ledger.events(QUEUED_AT_ONCE).await?;
            if events.is_empty() {
                return Ok(());
            }
            let deliveries = events.iter().flat_map(|event| self.deliveries(event));
            let changes = deliveries.map(|delivery| self.waiting.put(&delivery.key(), &delivery));
            let changes: Vec<_> = changes.collect::<Result<_, _>>()?;
            if !changes.is_empty() {
                self.waiting.commit(changes).await?;
                self.added.notify_one();
            }
            ledger.forget_events(&events).await?;
        }
    }

    fn deliveries(&self, event: &Event) -> Vec<Delivery> {
        let ((kind, body), snapshot) = (message(event), self.catalog.snapshot());
        let webhooks = snapshot.list::<Webhook>(&Owner::Shared, None);
        webhooks
            .filter(|(_, webhook)| webhook.settings.events.contains(&kind))
            .map(|(_, webhook)| Delivery {
                id: format!("msg_{}_{}", event.id(), webhook.name),
                webhook: webhook.name.clone(),
                body: body.clone(),
                attempts: 0,
                due: event.at,
            })
            .collect()
    }

    async fn deliver(&self) {
        loop {
            let pause = self.deliver_due().await.unwrap_or_else(|error| {
                tracing::warn!(%error, "webhooks will be sent later");
                LOOK_EVERY
            });
            let _ = tokio::time::timeout(pause, self.added.notified()).await;
        }
    }

    /// Gives the time until more may be due.
    async fn deliver_due(&self) -> Result<Duration, Error> {
        let (mut first, now) = (self.waiting.scan("", None, SENT_AT_ONCE).await?, Timestamp::now());
        let pause =
            first.first().map_or(LOOK_EVERY, |next| next.value.due.since(now).min(LOOK_EVERY));
        first.retain(|delivery| delivery.value.due <= now);
        let attempts: futures::stream::FuturesUnordered<_> =
            first.into_iter().map(|delivery| self.attempt(delivery)).collect();
        attempts.collect::<Vec<_>>().await.into_iter().collect::<Result<(), _>>()?;
        Ok(pause)
    }

    async fn attempt(&self, stored: Shelved<Delivery>) -> Result<(), Error> {
        let retry_after =
            RETRY_AFTER.get(stored.value.attempts).map(|seconds| Duration::from_secs(*seconds));
        let claimed = Delivery {
            attempts: stored.value.attempts + 1,
            due: Timestamp::now() + SEND_TIMEOUT * 2,
            ..stored.value
        };
        let claim = vec![
            self.waiting.delete(&stored.key).if_version(stored.version),
            self.waiting.put(&claimed.key(), &claimed)?,
        ];
        let Some(version) = self.waiting.commit(claim).await? else { return Ok(()) };

        let mut changes = vec![self.waiting.delete(&claimed.key()).if_version(version)];
        if let Some(webhook) =
            self.catalog.snapshot().get::<Webhook>(&Owner::Shared, claimed.webhook.as_str())
            && let Err(error) = self.send(webhook, &claimed).await
        {
            tracing::warn!(%error, webhook = %claimed.webhook, id = claimed.id, will_retry = retry_after.is_some(), "a webhook was not delivered");
            if let Some(wait) = retry_after {
                let again = Delivery { due: Timestamp::now() + wait, ..claimed };
                changes.push(self.waiting.put(&again.key(), &again)?);
            }
        }
        self.waiting.commit(changes).await.map(drop)
    }

    async fn send(
        &self,
        webhook: &Webhook,
        Delivery { id, body, .. }: &Delivery,
    ) -> Result<(), String> {
        let seconds = Timestamp::now().0 / 1_000;
        let key = hmac::Key::new(hmac::HMAC_SHA256, &webhook.signing_key);
        let signature =
            BASE64_STANDARD.encode(hmac::sign(&key, format!("{id}.{seconds}.{body}").as_bytes()));
        let request = http::Request::post(webhook.settings.url.as_str())
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, "tollgate")
            .header("webhook-id", id)
            .header("webhook-timestamp", seconds)
            .header("webhook-signature", format!("v1,{signature}"))
            .body(body.clone())
            .map_err(|error| error.to_string())?;
        match tokio::time::timeout(SEND_TIMEOUT, self.egress.send(request, Reach::Operator, || {}))
            .await
        {
            Ok(Ok(response)) if response.status().is_success() => Ok(()),
            Ok(Ok(response)) => Err(format!("it answered HTTP {}", response.status())),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err("it did not answer in time".into()),
        }
    }
}
