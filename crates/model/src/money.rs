//! Credits, prices and caps.

use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A whole, non-negative amount in the operator's unit.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
)]
pub struct Credits(pub u64);

impl Credits {
    pub const ZERO: Self = Self(0);
    /// The most that can be credited to or spent by an account: what a signed 64-bit column holds.
    pub const MAX: Self = Self(i64::MAX as u64);

    /// The sum, unless it passes [`Self::MAX`].
    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.0.checked_add(other.0).map(Self).filter(|sum| *sum <= Self::MAX)
    }

    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Credits {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Credits {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl AddAssign for Credits {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Credits {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl fmt::Display for Credits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The span that a cap counts over, in UTC. A month starts on the account's `cycle_day`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Day,
    Month,
    Total,
}

/// The most that may be spent in a period.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Cap {
    pub credits: Credits,
    pub per: Period,
}

/// What a tool costs. The parts add up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Price {
    pub per_call: Credits,
    /// Pro rata, rounded up.
    pub per_second: Credits,
    pub per_million_input_tokens: Credits,
    pub per_million_output_tokens: Credits,
}

/// What a call has used since its tool started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub time: Duration,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Price {
    /// What a started call owes. A sum too large to count is one that no account can hold.
    pub fn cost(&self, usage: Usage) -> Credits {
        let part = |rate: Credits, amount: u128| u128::from(rate.0).saturating_mul(amount);
        let time = part(self.per_second, usage.time.as_nanos()).div_ceil(1_000_000_000);
        let tokens = part(self.per_million_input_tokens, usage.input_tokens.into())
            .saturating_add(part(self.per_million_output_tokens, usage.output_tokens.into()))
            .div_ceil(1_000_000);
        Credits(u64::try_from(u128::from(self.per_call.0) + time + tokens).unwrap_or(u64::MAX))
    }

    /// How long `credits` pay for at this price, or `None` when time is free.
    pub fn time_for(&self, credits: Credits) -> Option<Duration> {
        let nanos =
            (u128::from(credits.0) * 1_000_000_000).checked_div(self.per_second.0.into())?;
        Some(Duration::from_nanos(u64::try_from(nanos).unwrap_or(u64::MAX)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRICE: Price = Price {
        per_call: Credits(10),
        per_second: Credits(2),
        per_million_input_tokens: Credits(3_000),
        per_million_output_tokens: Credits(15_000),
    };

    #[test]
    fn time_and_tokens_are_pro_rata_and_rounded_up() {
        let time = |millis| Usage { time: Duration::from_millis(millis), ..Usage::default() };
        assert_eq!([1, 500, 501].map(|millis| PRICE.cost(time(millis)).0), [11, 11, 12]);
        assert_eq!(
            PRICE.cost(Usage { input_tokens: 1_000, output_tokens: 1, ..time(0) }),
            Credits(14)
        );
        assert_eq!(PRICE.time_for(Credits(3)), Some(Duration::from_millis(1_500)));
    }

    #[test]
    fn an_absurd_price_saturates() {
        let price = Price { per_second: Credits(u64::MAX), ..PRICE };
        assert_eq!(
            price.cost(Usage { time: Duration::from_secs(10), ..Usage::default() }),
            Credits(u64::MAX)
        );
    }
}
