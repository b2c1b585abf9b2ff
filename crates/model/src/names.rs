//! Names that arrive as text. Each is checked once, when it is parsed, and is cheap to clone.

/// A name that breaks its rule.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{what} must be {rule}")]
pub struct InvalidName {
    pub(crate) what: &'static str,
    pub(crate) rule: &'static str,
}

pub(crate) struct Rule {
    pub(crate) text: &'static str,
    pub(crate) allows: fn(&str) -> bool,
}

/// Safe as a path segment, in a URL and in a store key.
const SLUG: Rule = Rule {
    text: "1 to 64 letters, digits, hyphens or underscores",
    allows: |name| {
        (1..=64).contains(&name.len())
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
    },
};

/// Chosen by someone else's system. It never holds a NUL, which store keys use as a separator.
pub(crate) const LABEL: Rule = Rule {
    text: "1 to 256 bytes with no control characters",
    allows: |name| (1..=256).contains(&name.len()) && !name.chars().any(char::is_control),
};

macro_rules! name {
    ($(#[$doc:meta])* $type:ident, $what:literal, $rule:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(try_from = "String")]
        #[schema(value_type = String)]
        pub struct $type(smol_str::SmolStr);

        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::InvalidName;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                if ($rule.allows)(text) {
                    Ok(Self(text.into()))
                } else {
                    Err($crate::InvalidName { what: $what, rule: $rule.text })
                }
            }
        }

        impl TryFrom<String> for $type {
            type Error = $crate::InvalidName;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl std::borrow::Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

name!(
    /// A tenant.
    AccountId,
    "an account name",
    SLUG
);
name!(
    /// One MCP endpoint of an account.
    GatewayId,
    "a gateway name",
    SLUG
);
name!(
    /// A built-in capability, a connector or a plugin.
    CapabilityName,
    "a capability name",
    SLUG
);
name!(
    /// The public id of a key; never the key itself.
    KeyId,
    "a key id",
    SLUG
);
name!(
    /// One process of a deployment.
    NodeId,
    "a node id",
    LABEL
);
name!(
    /// Who is calling: a key's subject, a token's `sub`, a delegated user or a client address.
    Caller,
    "a subject or caller",
    LABEL
);
name!(
    /// The agent turn that a call belongs to.
    RunId,
    "a run id",
    LABEL
);
name!(
    /// A client's promise that two requests are the same request.
    IdempotencyKey,
    "an idempotency key",
    LABEL
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slugs_refuse_what_could_leave_a_path_segment() {
        for bad in ["", "..", "a/b", "a b", "é", &"x".repeat(65)] {
            assert!(bad.parse::<AccountId>().is_err(), "{bad:?}");
        }
        assert_eq!("Acme_co-2".parse::<AccountId>().unwrap().as_str(), "Acme_co-2");
    }

    #[test]
    fn labels_take_any_printable_text() {
        assert!("zoë@example.com".parse::<Caller>().is_ok());
        let error = "a\0b".parse::<RunId>().unwrap_err();
        assert_eq!(error.to_string(), "a run id must be 1 to 256 bytes with no control characters");
    }
}
