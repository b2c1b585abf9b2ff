//! A gateway's tools, with everything worked out that does not depend on the call.

mod effort;
mod entry;
mod names;
mod offer;
mod schema;
mod search;

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

pub use self::entry::Entry;
pub(crate) use self::names::Arrivals;
use self::names::Claim;
pub use self::names::META_TOOLS;
pub use self::offer::{BUILTIN_CAPABILITIES, Builtins, Source};
pub(crate) use self::offer::{Exposed, Offer, Offers};
pub use self::schema::{InvalidArguments, Schema};
use self::search::Index;
use crate::settings::{ByGlob, DEFAULT_PRICE};
use crate::{GatewaySettings, Policy};

pub struct Toolbox {
    entries: Vec<Arc<Entry>>,
    by_name: HashMap<String, Arc<Entry>>,
    settings: Arc<GatewaySettings>,
    fingerprint: OnceLock<u64>,
    index: OnceLock<Index>,
}

impl Toolbox {
    pub(crate) fn new(settings: &Arc<GatewaySettings>, capabilities: &[Exposed]) -> Self {
        let offers: Vec<_> = capabilities
            .iter()
            .flat_map(|capability| capability.offers().iter().map(move |offer| (capability, offer)))
            .collect();
        let claims: Vec<_> =
            offers.iter().map(|(capability, offer)| claim(capability, offer)).collect();

        let prices = ByGlob::new(&settings.prices);
        let limits = ByGlob::new(&settings.loop_breaker.tool_per_minute);
        let policy = Policy::new(settings.autonomy.as_ref());
        let named = names::assign(&claims).into_iter().zip(&offers);
        let entries = named.map(|(name, (capability, offer))| Entry {
            tool: Arc::clone(&offer.tool),
            source: capability.source.clone(),
            price: prices.get(&name).unwrap_or(DEFAULT_PRICE),
            per_minute: limits.get(&name),
            offer: Arc::clone(offer),
            policy: policy.for_tool(&name),
            listing_start: OnceLock::new(),
            name,
        });
        let entries: Vec<_> = entries.map(Arc::new).collect();
        Self {
            by_name: entries.iter().map(|entry| (entry.name.clone(), Arc::clone(entry))).collect(),
            entries,
            settings: Arc::clone(settings),
            fingerprint: OnceLock::new(),
            index: OnceLock::new(),
        }
    }

    /// One connector's or plugin's tools, as a gateway with nothing else would have them.
    pub fn of(source: Source) -> Self {
        Self::new(&Arc::default(), &[Exposed { source, builtin: None, since: 0 }])
    }

    /// In the order of the gateway's capabilities.
    pub fn entries(&self) -> &[Arc<Entry>] {
        &self.entries
    }

    pub fn get(&self, wire_name: &str) -> Option<&Arc<Entry>> {
        self.by_name.get(wire_name)
    }

    /// The same on every node, and different whenever `tools/list` may be.
    pub fn fingerprint(&self) -> u64 {
        *self.fingerprint.get_or_init(|| {
            let mut hasher = blake3::Hasher::new();
            serde_json::to_writer(
                &mut hasher,
                &(self.settings.presentation, &self.settings.autonomy),
            )
            .expect("settings serialise");
            for entry in &self.entries {
                hasher.update(entry.listing_start().as_bytes());
            }
            u64::from_le_bytes(*hasher.finalize().as_bytes().first_chunk().expect("32 bytes"))
        })
    }

    /// The best matches that are `visible`, best first. A tool's exact name puts it first, and a
    /// blank query matches every tool.
    pub fn search(
        &self,
        query: &str,
        limit: usize,
        visible: impl Fn(&Entry) -> bool,
    ) -> Vec<&Arc<Entry>> {
        let query = query.trim();
        if query.is_empty() {
            return self.entries.iter().filter(|entry| visible(entry)).take(limit).collect();
        }
        let index = self.index.get_or_init(|| {
            Index::new(self.entries.iter().map(|entry| (entry.name.as_str(), &entry.tool.spec)))
        });
        let ranked = index.best(query, limit, |position| visible(&self.entries[position]));
        let others = ranked.into_iter().map(|position| &self.entries[position]);
        let exact = self.get(query).filter(|entry| visible(entry));
        exact.into_iter().chain(others.filter(|entry| entry.name != query)).take(limit).collect()
    }
}

fn claim<'a>(capability: &'a Exposed, offer: &'a Offer) -> Claim<'a> {
    Claim {
        capability: capability.source.capability().as_str(),
        prefix: capability.source.prefix(),
        tool: &offer.tool.spec.name,
        since: match capability.source {
            Source::Builtin(_) => 0,
            _ => capability.since.max(offer.since),
        },
    }
}
