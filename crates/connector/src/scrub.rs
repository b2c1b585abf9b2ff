//! Upstreams like to quote the credential that they dislike. Their errors pass through here.

use tollgate_tool::{Failure, RpcError};

use crate::Secret;

/// Anything shorter, such as `true` in an environment, would blot out ordinary words.
const MIN_SECRET_BYTES: usize = 6;

pub(crate) struct Scrubber(Vec<String>);

impl Scrubber {
    pub(crate) fn new(secrets: impl Iterator<Item = String>) -> Self {
        // The token of `Bearer TOKEN` is quoted without its scheme.
        let forms = |secret: String| {
            let token = secret.trim().rsplit(' ').next().unwrap_or_default().to_owned();
            [secret, token]
        };
        let mut secrets: Vec<_> =
            secrets.flat_map(forms).filter(|secret| secret.len() >= MIN_SECRET_BYTES).collect();
        secrets.sort_unstable_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }

    pub(crate) fn text(&self, mut text: String) -> String {
        for secret in &self.0 {
            if text.contains(secret) {
                text = text.replace(secret, Secret::hidden().expose());
            }
        }
        text
    }

    pub(crate) fn failure(&self, failure: Failure) -> Failure {
        match failure {
            Failure::Broke { reason, message } => {
                Failure::Broke { reason, message: self.text(message) }
            }
            Failure::AnswerLost { message } => Failure::AnswerLost { message: self.text(message) },
            Failure::Upstream(RpcError { code, message, data }) => Failure::Upstream(RpcError {
                code,
                message: self.text(message),
                data: data.and_then(|data| serde_json::from_str(&self.text(data.to_string())).ok()),
            }),
            Failure::Stopped => failure,
        }
    }
}
