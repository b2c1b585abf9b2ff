//! The whole catalog at one moment. Reading it takes no lock and allocates nothing.

use std::ops::Bound;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use tollgate_model::{CapabilityName, KeyId};

use crate::holdings::{Holdings, ONLY, Record, Row, SHARED, address};
use crate::toolbox::Offers;
use crate::{Account, Connector, Gateway, Key, Owner, Plugin, PluginVersion, Skill, Token};

/// All that is kept of a key or a token. The hash is keyed, since an operator may choose a weak key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SecretHash(#[serde(with = "hex")] [u8; 32]);

type HashMap<K, V> =
    imbl::GenericHashMap<K, V, foldhash::fast::RandomState, imbl::shared_ptr::DefaultSharedPtr>;

#[derive(Clone, Default)]
pub struct Snapshot {
    pub(crate) owners: OrdMap<Box<str>, Arc<Holdings>>,
    pub(crate) keys: HashMap<SecretHash, Arc<Key>>,
    pub(crate) key_ids: HashMap<KeyId, Arc<Key>>,
    pub(crate) tokens: HashMap<SecretHash, Arc<Token>>,
    pub(crate) builtins: Arc<Vec<(CapabilityName, Offers)>>,
    pub(crate) hash_key: [u8; 32],
}

impl Snapshot {
    /// The key with this secret, expired or not, and its gateway.
    pub fn key(&self, secret: &str) -> Option<(&Arc<Key>, &Arc<Gateway>)> {
        let key = self.keys.get(&self.hash(secret))?;
        Some((key, self.gateway_of(key)?))
    }

    pub fn key_by_id(&self, id: &str) -> Option<&Arc<Key>> {
        self.key_ids.get(id).filter(|key| self.gateway_of(key).is_some())
    }

    /// The account's admin token with this secret, expired or not.
    pub fn token(&self, secret: &str) -> Option<&Arc<Token>> {
        self.tokens
            .get(&self.hash(secret))
            .filter(|token| self.account(token.account.as_str()).is_some())
    }

    /// None from the moment that its deletion begins, and so is everything that it has.
    pub fn account(&self, name: &str) -> Option<&Arc<Account>> {
        self.find(name, ONLY)
    }

    pub fn gateway(&self, account: &str, name: &str) -> Option<&Arc<Gateway>> {
        self.holdings(account)?.gateways.get(name)
    }

    /// The account's own, else the shared one.
    pub fn connector(&self, account: &str, name: &str) -> Option<&Arc<Connector>> {
        self.find(account, name).or_else(|| self.find(SHARED, name))
    }

    /// The account's own, else the shared one.
    pub fn plugin(&self, account: &str, name: &str, version: u32) -> Option<&Arc<PluginVersion>> {
        self.find::<Plugin>(account, name).or_else(|| self.find(SHARED, name))?.version(version)
    }

    pub fn skills(&self, account: &str) -> impl Iterator<Item = &Arc<Skill>> {
        self.rows(account, None).map(|(_, skill)| skill)
    }

    pub fn all_connectors(&self) -> impl Iterator<Item = &Arc<Connector>> {
        self.owners.keys().flat_map(|owner| self.rows(owner, None)).map(|(_, connector)| connector)
    }

    /// In the order of their names.
    pub fn accounts(&self, after: Option<&str>) -> impl Iterator<Item = &Arc<Account>> {
        following(&self.owners, after).filter_map(|(name, _)| self.account(name))
    }

    /// Those whose deletion has begun and has not ended.
    pub fn closing_accounts(&self) -> impl Iterator<Item = &Arc<Account>> {
        let accounts = self.owners.values().filter_map(|holdings| holdings.account.get(ONLY));
        accounts.map(|row| &row.record).filter(|account| account.closing)
    }

    /// In the order of their names.
    pub fn gateways(
        &self,
        account: &str,
        after: Option<&str>,
    ) -> impl Iterator<Item = &Arc<Gateway>> {
        let gateways = self.holdings(account).map(|holdings| following(&holdings.gateways, after));
        gateways.into_iter().flatten().map(|(_, gateway)| gateway)
    }

    /// The record that `owner` itself has under this name.
    pub fn get<T: Record>(&self, owner: &Owner, name: &str) -> Option<&Arc<T>> {
        self.find(owner.as_str(), name)
    }

    /// In the order of their names.
    pub fn list<T: Record>(
        &self,
        owner: &Owner,
        after: Option<&str>,
    ) -> impl Iterator<Item = (&str, &Arc<T>)> {
        self.rows(owner.as_str(), after)
    }

    pub(crate) fn rows<T: Record>(
        &self,
        owner: &str,
        after: Option<&str>,
    ) -> impl Iterator<Item = (&str, &Arc<T>)> {
        let rows = self.holdings(owner).map(|holdings| following(T::table(holdings), after));
        rows.into_iter().flatten().map(|(name, row)| (&**name, &row.record))
    }

    pub(crate) fn find<T: Record>(&self, owner: &str, name: &str) -> Option<&Arc<T>> {
        Some(&T::table(self.holdings(owner)?).get(name)?.record)
    }

    /// Finds the records of a closing account too.
    pub(crate) fn row<T: Record>(&self, owner: &str, name: &str) -> Option<&Row<T>> {
        T::table(self.owners.get(owner)?).get(name)
    }

    /// Where each of an owner's records is stored.
    pub(crate) fn addresses(&self, owner: &str) -> impl Iterator<Item = String> {
        let contents = self.owners.get(owner).into_iter().flat_map(|holdings| holdings.contents());
        contents.map(move |(kind, name)| address(owner, kind, name))
    }

    pub(crate) fn hash(&self, secret: &str) -> SecretHash {
        SecretHash(blake3::keyed_hash(&self.hash_key, secret.as_bytes()).into())
    }

    fn holdings(&self, owner: &str) -> Option<&Holdings> {
        let holdings = self.owners.get(owner)?;
        let open = holdings.account.get(ONLY).map_or(owner == SHARED, |row| !row.record.closing);
        open.then_some(holdings)
    }

    fn gateway_of(&self, key: &Key) -> Option<&Arc<Gateway>> {
        self.gateway(key.account.as_str(), key.gateway.as_str())
    }
}

fn following<'a, V>(
    map: &'a OrdMap<Box<str>, V>,
    after: Option<&str>,
) -> impl Iterator<Item = (&'a Box<str>, &'a V)> + use<'a, V> {
    map.range::<_, str>((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded))
}
