//! Who may connect to which address.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{AddressClass, Egress, classify};

/// Who chose an address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// The operator, who may name any address.
    Operator,
    /// A tenant or a tool's caller: public addresses, and those within `--egress-allow`.
    Tenant,
}

/// A reach, perhaps narrowed further.
#[derive(Clone, Copy)]
pub struct Permit<'a> {
    pub(crate) reach: Reach,
    only: Option<&'a (dyn Fn(IpAddr) -> bool + Sync)>,
}

impl<'a> Permit<'a> {
    /// Keeps only the addresses that `granted` also accepts.
    pub fn only(self, granted: &'a (dyn Fn(IpAddr) -> bool + Sync)) -> Self {
        Self { only: Some(granted), ..self }
    }

    pub(crate) fn grants(&self, address: IpAddr) -> bool {
        self.only.is_none_or(|granted| granted(address.to_canonical()))
    }
}

impl From<Reach> for Permit<'_> {
    fn from(reach: Reach) -> Self {
        Self { reach, only: None }
    }
}

impl Egress {
    pub fn permits(&self, address: IpAddr, reach: Reach) -> bool {
        reach == Reach::Operator
            || classify(address) == AddressClass::Public
            || self.allow.iter().any(|range| range.contains(&address.to_canonical()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allowed_range_opens_itself_and_nothing_else() {
        let egress = Egress::new(vec!["10.1.0.0/16".parse().unwrap()]);
        let permits = |address: &str| egress.permits(address.parse().unwrap(), Reach::Tenant);
        assert!(permits("10.1.2.3") && permits("::ffff:10.1.2.3") && permits("8.8.8.8"));
        assert!(!permits("10.2.0.1") && !permits("127.0.0.1") && !permits("::1"));
    }
}
