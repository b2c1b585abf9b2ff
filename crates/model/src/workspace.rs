//! What makes one workspace different from another.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::names::LABEL;
use crate::{AccountId, Caller, GatewayId, InvalidName};

/// A client's name for a conversation, in lower case.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ChatId(smol_str::SmolStr);

impl ChatId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ChatId {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        if (LABEL.allows)(text) {
            Ok(Self(text.to_lowercase().into()))
        } else {
            Err(InvalidName { what: "a chat id", rule: LABEL.text })
        }
    }
}

/// Which of a subject's workspaces is meant.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Chat {
    Named(ChatId),
    /// The subject's own `default`.
    Default,
    /// The `default` of one user behind a delegating key.
    DefaultOf(Caller),
}

impl Chat {
    const DEFAULT: &str = "default";

    /// The workspace that `id` names. `user` is set when a delegating key speaks for someone.
    pub fn new(id: Option<ChatId>, user: Option<&Caller>) -> Self {
        match (id.filter(|id| id.as_str() != Self::DEFAULT), user) {
            (Some(id), _) => Self::Named(id),
            (None, Some(user)) => Self::DefaultOf(user.clone()),
            (None, None) => Self::Default,
        }
    }

    /// The chat id as its client writes it.
    pub fn name(&self) -> &str {
        match self {
            Self::Named(id) => id.as_str(),
            Self::Default | Self::DefaultOf(_) => Self::DEFAULT,
        }
    }
}

/// A set of files that outlives its sandbox.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WorkspaceId {
    pub account: AccountId,
    pub gateway: GatewayId,
    pub subject: Caller,
    pub chat: Chat,
}

impl WorkspaceId {
    /// 32 hex digits that name this workspace in folders and store keys. Stored data depends on them.
    pub fn digest(&self) -> String {
        let (kind, chat) = match &self.chat {
            Chat::Named(id) => ("chat", id.as_str()),
            Chat::Default => ("default", ""),
            Chat::DefaultOf(user) => ("user", user.as_str()),
        };
        let parts =
            [self.account.as_str(), self.gateway.as_str(), self.subject.as_str(), kind, chat];
        hex::encode(&blake3::hash(parts.join("\0").as_bytes()).as_bytes()[..16])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(subject: &str, chat: Option<&str>, user: Option<&str>) -> String {
        let user = user.map(|user| user.parse().unwrap());
        let chat = Chat::new(chat.map(|chat| chat.parse().unwrap()), user.as_ref());
        let (account, gateway) = ("a".parse().unwrap(), "g".parse().unwrap());
        WorkspaceId { account, gateway, subject: subject.parse().unwrap(), chat }.digest()
    }

    #[test]
    fn letter_case_does_not_make_another_workspace() {
        assert_eq!(digest("s", Some("Chat-1"), None), digest("s", Some("chat-1"), None));
        assert_eq!(digest("s", Some("DEFAULT"), None), digest("s", None, None));
    }

    #[test]
    fn subjects_and_delegated_defaults_are_apart() {
        assert_ne!(digest("s", Some("c"), None), digest("t", Some("c"), None));
        assert_ne!(
            digest("s", Some("default"), Some("u")),
            digest("s", Some("default"), Some("v"))
        );
        assert_ne!(digest("s", None, Some("u")), digest("s", Some("u"), None));
    }
}
