//! Wall-clock time, as the state machines take it.

use std::ops::Add;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Lets a test set a debug build's clock back, to when some stored data had not yet expired.
static MILLIS_BEHIND: LazyLock<u64> = LazyLock::new(|| {
    std::env::var("TOLLGATE_CLOCK_BEHIND_MS").ok().and_then(|text| text.parse().ok()).unwrap_or(0)
});

/// Milliseconds since 1970, UTC. RFC 3339 text in JSON, a number in binary formats.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, utoipa::ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Timestamp(pub u64);

impl Timestamp {
    pub fn now() -> Self {
        let now = Self(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        if cfg!(debug_assertions) { Self(now.0 - *MILLIS_BEHIND) } else { now }
    }

    /// The time from `earlier` to this one; zero when the clock went back.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(span.as_millis()).unwrap_or(u64::MAX)))
    }
}

impl From<Timestamp> for jiff::Timestamp {
    fn from(time: Timestamp) -> Self {
        i64::try_from(time.0)
            .ok()
            .and_then(|millis| Self::from_millisecond(millis).ok())
            .unwrap_or(Self::MAX)
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(time: jiff::Timestamp) -> Self {
        Self(u64::try_from(time.as_millisecond()).unwrap_or(0))
    }
}

impl std::fmt::Display for Timestamp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.3}", jiff::Timestamp::from(*self))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_u64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            jiff::Timestamp::deserialize(deserializer).map(Self::from)
        } else {
            u64::deserialize(deserializer).map(Self)
        }
    }
}
