//! Days and billing periods, in UTC.

use std::ops::Range;

use jiff::civil::Date;
use jiff::{SignedDuration, ToSpan};
use serde::{Deserialize, Serialize};
use tollgate_model::{Period, Timestamp};

pub(crate) const DAY_MILLIS: u64 = 86_400_000;
const EPOCH: Date = Date::constant(1970, 1, 1);

/// Days since 1970.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub(crate) struct Day(pub(crate) u32);

impl Day {
    pub(crate) fn of(time: Timestamp) -> Self {
        Self((time.0 / DAY_MILLIS) as u32)
    }

    pub(crate) fn from_date(date: Date) -> Self {
        Self((date.duration_since(EPOCH).as_hours() / 24).max(0) as u32)
    }

    pub(crate) fn date(self) -> Date {
        EPOCH.saturating_add(SignedDuration::from_hours(i64::from(self.0) * 24))
    }

    pub(crate) fn back(self, days: u32) -> Self {
        Self(self.0.saturating_sub(days))
    }

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// The days of the period that this day is in; `None` for all time. A month that is too short
    /// for `cycle_day` starts on its last day.
    pub(crate) fn period(self, per: Period, cycle_day: u8) -> Option<Range<Self>> {
        match per {
            Period::Total => None,
            Period::Day => Some(self..self.next()),
            Period::Month => {
                let first = self.date().first_of_month();
                let start = |months: i32| {
                    let first = first.saturating_add(months.months());
                    let day = u32::from(cycle_day).clamp(1, first.days_in_month() as u32);
                    Self(Self::from_date(first).0 + day - 1)
                };
                let this = start(0);
                Some(if this <= self { this..start(1) } else { start(-1)..this })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_runs_from_one_cycle_day_to_the_next() {
        for (day, cycle_day, expected) in [
            ("2028-01-01", 1, "2028-01-01 2028-02-01"),
            ("2028-01-14", 15, "2027-12-15 2028-01-15"),
            ("2028-01-15", 15, "2028-01-15 2028-02-15"),
            ("2028-02-28", 31, "2028-01-31 2028-02-29"),
            ("2028-02-29", 31, "2028-02-29 2028-03-31"),
        ] {
            let month =
                Day::from_date(day.parse().unwrap()).period(Period::Month, cycle_day).unwrap();
            assert_eq!(format!("{} {}", month.start.date(), month.end.date()), expected);
        }
    }
}
