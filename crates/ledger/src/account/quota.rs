//! What an account's idempotency keys have stored in a day, so that one tenant cannot fill the disk.

use serde::{Deserialize, Serialize};

use crate::calendar::Day;

/// About what a key's own rows take, beside its outcome.
const BYTES_PER_KEY: u64 = 256;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct StoredToday {
    day: Day,
    bytes: u64,
}

impl StoredToday {
    pub(super) fn on(&self, day: Day) -> u64 {
        if day > self.day { 0 } else { self.bytes }
    }

    pub(super) fn add_key(&mut self, day: Day, outcome_bytes: u64) {
        *self =
            Self { bytes: self.on(day) + BYTES_PER_KEY + outcome_bytes, day: day.max(self.day) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_day_starts_from_nothing_and_a_clock_set_back_frees_nothing() {
        let mut stored = StoredToday::default();
        stored.add_key(Day(5), 44);
        stored.add_key(Day(4), 44);
        assert_eq!([4, 5, 6].map(|day| stored.on(Day(day))), [600, 600, 0]);
    }
}
