//! The rules that connectors and plugins share: one namespace, and who may change what.

use std::sync::Arc;

use tollgate_model::CapabilityName;

use crate::edit::Edit;
use crate::holdings::{Record, SHARED};
use crate::{Author, BUILTIN_CAPABILITIES, Catalog, Connector, Error, Owner, Plugin};

pub trait Capability: Record {
    /// Who wrote it last. What the operator wrote can hold the operator's credentials, so a
    /// tenant may not change it.
    fn manager(&self) -> Author;
}

impl Capability for Connector {
    fn manager(&self) -> Author {
        self.manager
    }
}

impl Capability for Plugin {
    fn manager(&self) -> Author {
        self.manager
    }
}

impl<'a> Edit<'a> {
    /// An existing capability that `author` may change.
    pub(super) fn managed<T: Capability>(
        &mut self,
        owner: &Owner,
        name: &CapabilityName,
        author: Author,
    ) -> Result<&'a Arc<T>, Error> {
        let owner = self.owner(owner)?;
        let capability = self.require::<T>(owner, name.as_str())?;
        if (capability.manager(), author) == (Author::Operator, Author::Tenant) {
            return Err(Error::OperatorOnly { kind: T::KIND, name: name.to_string() });
        }
        Ok(capability)
    }

    /// Makes sure that `author` may write a `T` of this name, and gives the one that it replaces.
    pub(super) fn claim_capability<T: Capability>(
        &mut self,
        owner: &Owner,
        name: &CapabilityName,
        author: Author,
    ) -> Result<Option<&'a Arc<T>>, Error> {
        if BUILTIN_CAPABILITIES.contains(&name.as_str()) {
            return Err(Error::invalid(
                "name",
                format_args!("{name} is a built-in capability; choose another name"),
            ));
        }
        let holder = self.owner(owner)?;
        match self.kind_named(holder, name) {
            Some(kind) if kind == T::KIND => self.managed(owner, name, author).map(Some),
            Some(kind) => Err(Error::Conflict(format!(
                "a {kind} is named {name}; delete it, or choose another name"
            ))),
            // An account's own capability hides the shared one, with the operator's prices and rules.
            None if author == Author::Tenant && self.kind_named(SHARED, name).is_some() => {
                Err(Error::Conflict(format!(
                    "a shared capability is named {name}; choose another name"
                )))
            }
            None => Ok(None),
        }
    }

    fn kind_named(&mut self, owner: &str, name: &CapabilityName) -> Option<&'static str> {
        let connector = self.read::<Connector>(owner, name.as_str()).map(|_| Connector::KIND);
        connector.or(self.read::<Plugin>(owner, name.as_str()).map(|_| Plugin::KIND))
    }
}

impl Catalog {
    /// Refuses what a write would refuse, before time is spent on inspecting an upload.
    pub async fn may_write_plugin(
        &self,
        (owner, name): (&Owner, &CapabilityName),
        author: Author,
    ) -> Result<(), Error> {
        self.edit(|edit| edit.claim_capability::<Plugin>(owner, name, author).map(drop)).await
    }
}
