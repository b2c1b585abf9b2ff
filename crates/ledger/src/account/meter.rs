//! What an account, gateway, key, caller or run has spent and holds. It is kept by day whether or
//! not there is a cap, so a cap that is set later, or a new cycle day, counts what came before.

use serde::{Deserialize, Serialize};
use tollgate_model::{Cap, Credits};

use crate::calendar::Day;

/// Enough for the whole month of a hold that was admitted some days ago.
const DAYS_KEPT: u32 = 45;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) total: Credits,
    days: Vec<(Day, Credits)>,
}

impl Tally {
    pub(crate) fn add(&mut self, day: Day, amount: Credits) {
        self.total += amount;
        match self.days.iter_mut().rfind(|(known, _)| *known == day) {
            Some((_, sum)) => *sum += amount,
            None => {
                self.days
                    .retain(|(known, sum)| *known >= day.back(DAYS_KEPT) && *sum > Credits::ZERO);
                self.days.push((day, amount));
            }
        }
    }

    pub(crate) fn remove(&mut self, day: Day, amount: Credits) {
        self.total = self.total.saturating_sub(amount);
        if let Some((_, sum)) = self.days.iter_mut().rfind(|(known, _)| *known == day) {
            *sum = sum.saturating_sub(amount);
        }
    }

    pub(crate) fn last_day(&self) -> Option<Day> {
        self.days.iter().map(|(day, _)| *day).max()
    }

    fn within(&self, period: Option<&std::ops::Range<Day>>) -> Credits {
        let Some(period) = period else { return self.total };
        Credits(
            self.days.iter().filter(|(day, _)| period.contains(day)).map(|(_, sum)| sum.0).sum(),
        )
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Meter {
    pub(crate) spent: Tally,
    /// Rebuilt from the open holds.
    #[serde(skip)]
    pub(crate) held: Tally,
    /// The cap, and the first day of its period, that was last reported as reached.
    pub(crate) reported: Option<(Cap, Day)>,
}

/// A meter as one cap sees it on one day.
pub(crate) struct Reading {
    pub(crate) unspent: Credits,
    /// What is neither spent nor held.
    pub(crate) room: Credits,
    pub(crate) since: Day,
}

impl Meter {
    pub(crate) fn read(&self, cap: Cap, day: Day, cycle_day: u8) -> Reading {
        let period = day.period(cap.per, cycle_day);
        let unspent = cap.credits.saturating_sub(self.spent.within(period.as_ref()));
        let room = unspent.saturating_sub(self.held.within(period.as_ref()));
        Reading { unspent, room, since: period.map_or(Day(0), |period| period.start) }
    }
}
