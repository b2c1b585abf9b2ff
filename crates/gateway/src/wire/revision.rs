//! The MCP revisions that we speak.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Revision {
    March2025,
    June2025,
    November2025,
    July2026,
}

impl Revision {
    /// Newest first.
    pub const ALL: [Self; 4] =
        [Self::July2026, Self::November2025, Self::June2025, Self::March2025];

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.name() == name)
    }

    /// What `initialize` answers: the client's choice if we can, else our newest with a handshake.
    pub fn negotiate(requested: &str) -> Self {
        Self::parse(requested)
            .filter(|revision| !revision.is_stateless())
            .unwrap_or(Self::November2025)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::March2025 => "2025-03-26",
            Self::June2025 => "2025-06-18",
            Self::November2025 => "2025-11-25",
            Self::July2026 => "2026-07-28",
        }
    }

    /// No handshake and no session: every request describes its client in `_meta`.
    pub fn is_stateless(self) -> bool {
        self == Self::July2026
    }

    pub fn has_batches(self) -> bool {
        self == Self::March2025
    }
}
