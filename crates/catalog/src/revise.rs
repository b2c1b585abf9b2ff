//! Making the next snapshot from the last one and the documents that changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use tollgate_store::{Document, StoreError};

use crate::holdings::{Record, SHARED};
use crate::records::GatewayDefinition;
use crate::toolbox::{Arrivals, Offer};
use crate::vault::Vault;
use crate::{Builtins, Connector, Error, Gateway, Key, Plan, Plugin, Snapshot, Token};

pub(crate) struct Reviser {
    next: Snapshot,
    /// Owners whose capabilities or plans changed, which any of their gateways may use.
    stale_owners: BTreeSet<Box<str>>,
    stale_gateways: BTreeSet<(Box<str>, Box<str>)>,
}

impl Reviser {
    pub(crate) fn new(last: &Snapshot) -> Self {
        Self { next: last.clone(), stale_owners: BTreeSet::new(), stale_gateways: BTreeSet::new() }
    }

    pub(crate) fn set_builtins(&mut self, builtins: Builtins) {
        let offers = |(name, tools): (_, Vec<_>)| (name, Offer::all(&tools, &Arrivals::default()));
        self.next.builtins = Arc::new(builtins.into_iter().map(offers).collect());
        self.stale_owners.insert(SHARED.into());
    }

    /// Takes in what is now stored at `address`.
    pub(crate) fn load(
        &mut self,
        address: &str,
        document: Option<&Document>,
        vault: &Vault,
    ) -> Result<(), Error> {
        let parts =
            address.split_once('/').and_then(|(owner, rest)| Some((owner, rest.split_once('/')?)));
        let (owner, (kind, name)) =
            parts.ok_or_else(|| StoreError::Corrupt(format!("the key {address}")))?;
        self.index(owner, kind, name, false);
        let holdings = Arc::make_mut(self.next.owners.entry(owner.into()).or_default());
        holdings.load(kind, name, document, vault)?;
        if holdings.contents().next().is_none() {
            self.next.owners.remove(owner);
        }
        self.index(owner, kind, name, true);
        match kind {
            GatewayDefinition::KIND => self.stale_gateways.insert((owner.into(), name.into())),
            Connector::KIND | Plugin::KIND | Plan::KIND => self.stale_owners.insert(owner.into()),
            _ => false,
        };
        Ok(())
    }

    /// Adds a record to the lookups by secret and id, or takes it out of them.
    fn index(&mut self, owner: &str, kind: &str, name: &str, present: bool) {
        let next = &mut self.next;
        if kind == Key::KIND
            && let Some(key) = next.row::<Key>(owner, name).map(|row| Arc::clone(&row.record))
        {
            if present {
                next.keys.insert(key.hash, Arc::clone(&key));
                next.key_ids.insert(key.id.clone(), key);
            } else {
                // Its secret may just have passed to the key that the environment sets.
                if next.keys.get(&key.hash).is_some_and(|holder| holder.id == key.id) {
                    next.keys.remove(&key.hash);
                }
                next.key_ids.remove(&key.id);
            }
        } else if kind == Token::KIND
            && let Some(token) = next.row::<Token>(owner, name).map(|row| Arc::clone(&row.record))
        {
            if present {
                next.tokens.insert(token.hash, token)
            } else {
                next.tokens.remove(&token.hash)
            };
        }
    }

    pub(crate) fn finish(self) -> Snapshot {
        let Self { mut next, mut stale_owners, mut stale_gateways } = self;
        if stale_owners.contains(SHARED) {
            stale_owners = next.owners.keys().cloned().collect();
        }
        for owner in stale_owners {
            let names = next
                .owners
                .get(&owner)
                .into_iter()
                .flat_map(|holdings| holdings.definitions.keys());
            stale_gateways.extend(names.map(|name| (owner.clone(), name.clone())));
        }
        for (owner, name) in stale_gateways {
            let Some(holdings) = next.owners.get(&owner) else { continue };
            let old = holdings.gateways.get(&name);
            let new = holdings
                .definitions
                .get(&name)
                .and_then(|row| Gateway::link(&row.record, &next, old));
            if old.map(Arc::as_ptr) != new.as_ref().map(Arc::as_ptr) {
                let gateways = &mut Arc::make_mut(next.owners.entry(owner).or_default()).gateways;
                match new {
                    Some(gateway) => gateways.insert(name, gateway),
                    None => gateways.remove(&name),
                };
            }
        }
        next
    }
}
