//! What each worker can run. A worker writes that down before it joins, and every node follows it:
//! to list the built-in tools that some worker has, and to send work only where it can be done.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize};
use tollgate_catalog::{Builtins, Catalog};
use tollgate_cluster::{Cluster, NodeRole, Unavailable};
use tollgate_model::{CapabilityName, NodeId};
use tollgate_store::{Change, Documents, Space, StoreError};

const FOLLOW_EVERY: Duration = Duration::from_millis(50);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Offer {
    pub has_sandboxes: bool,
    pub builtins: Builtins,
}

/// What some work asks of its worker.
#[derive(Clone, Copy)]
pub(super) enum Need<'a> {
    Nothing,
    Sandbox,
    Builtin(&'a CapabilityName, &'a str),
}

impl Offer {
    pub(super) fn meets(&self, need: Need<'_>) -> bool {
        match need {
            Need::Nothing => true,
            Need::Sandbox => self.has_sandboxes,
            Need::Builtin(capability, name) => self.builtins.iter().any(|(own, tools)| {
                own == capability && tools.iter().any(|tool| tool.spec.name == name)
            }),
        }
    }
}

/// By the worker's id, with the serial of the process that made the offer.
type ByWorker = BTreeMap<String, (u64, Arc<Offer>)>;

pub(super) struct Offers {
    node: NodeId,
    pub own: Option<Offer>,
    others: ArcSwap<ByWorker>,
    documents: Arc<dyn Documents>,
}

fn key(worker: &str) -> String {
    format!("offer/1/{worker}")
}

impl Offers {
    pub async fn publish(
        node: NodeId,
        own: Option<Offer>,
        documents: Arc<dyn Documents>,
    ) -> Result<Arc<Self>, StoreError> {
        if let Some(offer) = &own {
            let json = serde_json::to_vec(offer).expect("an offer serialises");
            documents
                .commit(vec![Change::put(Space::DEPLOYMENT, key(node.as_str()), json)])
                .await?;
        }
        Ok(Arc::new(Self { node, own, others: ArcSwap::default(), documents }))
    }

    pub async fn withdraw(&self) -> Result<(), StoreError> {
        self.documents
            .commit(vec![Change::delete(Space::DEPLOYMENT, key(self.node.as_str()))])
            .await
            .map(drop)
    }

    pub fn is_met_by(&self, worker: &str, need: Need<'_>) -> bool {
        match &self.own {
            Some(own) if worker == self.node.as_str() => own.meets(need),
            _ => self.others.load().get(worker).is_some_and(|(_, offer)| offer.meets(need)),
        }
    }

    pub fn is_met(&self, need: Need<'_>) -> bool {
        self.all(&self.others.load()).any(|offer| offer.meets(need))
    }

    fn all<'a>(&'a self, others: &'a ByWorker) -> impl Iterator<Item = &'a Offer> {
        self.own.iter().chain(others.values().map(|(_, offer)| &**offer))
    }

    /// The tools of the workers that are there now, for a node that has yet to meet them.
    pub async fn at_start(&self, cluster: &Cluster) -> Result<Builtins, Unavailable> {
        let mut offers = Vec::new();
        for node in cluster.nodes().await? {
            if node.roles.contains(&NodeRole::Executor) && node.id != self.node.as_str() {
                offers.push(self.read(&node.id).await?);
            }
        }
        Ok(union(self.own.iter().chain(&offers).map(|offer| &offer.builtins)))
    }

    async fn read(&self, worker: &str) -> Result<Offer, StoreError> {
        let stored = self.documents.get(Space::DEPLOYMENT, &key(worker)).await?;
        Ok(stored.and_then(|stored| serde_json::from_slice(&stored.value).ok()).unwrap_or_default())
    }

    pub async fn follow(
        offers: Weak<Self>,
        cluster: Cluster,
        catalog: Catalog,
        mut listed: Builtins,
    ) {
        while let Some(offers) = offers.upgrade() {
            if let Ok(Some(others)) = offers.changed(&cluster).await {
                // A tool stays listed when its last worker goes, which is most often for a restart:
                // a caller then hears "try again", and not that there is no such tool.
                listed = union(offers.all(&others).map(|offer| &offer.builtins).chain([&listed]));
                offers.others.store(Arc::new(others));
                catalog.set_builtins(listed.clone()).await;
            }
            tokio::time::sleep(FOLLOW_EVERY).await;
        }
    }

    /// The other workers' offers, if a worker has come or gone.
    async fn changed(&self, cluster: &Cluster) -> Result<Option<ByWorker>, StoreError> {
        let (known, mut next) = (self.others.load_full(), ByWorker::new());
        let mut has_new = false;
        for worker in cluster.peers(NodeRole::Executor) {
            let offer = match known.get(worker.id.as_str()) {
                Some((serial, offer)) if *serial == worker.serial() => offer.clone(),
                _ => {
                    has_new = true;
                    Arc::new(self.read(worker.id.as_str()).await?)
                }
            };
            next.insert(worker.id.to_string(), (worker.serial(), offer));
        }
        Ok((has_new || next.len() != known.len()).then_some(next))
    }
}

/// The fullest list of each capability's tools sets their order, so that all nodes agree on it.
fn union<'a>(lists: impl Iterator<Item = &'a Builtins>) -> Builtins {
    let mut lists: Vec<_> = lists.flatten().collect();
    lists.sort_by_key(|(_, tools)| std::cmp::Reverse(tools.len()));
    let mut all = Builtins::new();
    for (capability, tools) in lists {
        match all.iter_mut().find(|(name, _)| name == capability) {
            None => all.push((capability.clone(), tools.clone())),
            Some((_, own)) => {
                for tool in tools {
                    if own.iter().all(|own| own.spec.name != tool.spec.name) {
                        own.push(tool.clone());
                    }
                }
            }
        }
    }
    all
}
