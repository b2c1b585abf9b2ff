//! Recomputes an account's totals from its records and from its usage.

use serde::Serialize;
use tollgate_model::AccountId;
use tollgate_store::StoreError;
use utoipa::ToSchema;

use super::Reader;
use crate::calendar::Day;
use crate::segment::{Deed, Position};
use crate::{Ledger, Totals, Unavailable};

/// A refund between two readings of a busy account can make its usage look wrong once.
const USAGE_ATTEMPTS: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
pub struct Audit {
    pub totals: Totals,
    /// How many calls, refunds and credits were added up.
    pub records: u64,
    /// Empty when everything agrees.
    pub problems: Vec<String>,
}

impl Ledger {
    /// Safe while the account is in use.
    pub async fn verify(&self, account: &AccountId) -> Result<Audit, Unavailable> {
        let mut audit = self.reader(account).await?.audit_records().await?;
        for attempt in 1..=USAGE_ATTEMPTS {
            let reader = self.reader(account).await?;
            let rows = reader.usage(Day(0)..Day(u32::MAX)).await?;
            let used: u128 = rows.iter().map(|row| u128::from(row.cost.0)).sum();
            let [before, after] =
                [reader.statement.totals, self.totals(account).await?].map(|totals| totals.spent.0);
            if (before.min(after).into()..=before.max(after).into()).contains(&used) {
                break;
            } else if attempt == USAGE_ATTEMPTS {
                audit.problems.push(format!("the usage adds up to {used}, but {after} is spent"));
            }
        }
        Ok(audit)
    }
}

impl Reader<'_> {
    /// Each segment must open with the totals at which the one before it closed.
    pub(crate) async fn audit_records(&self) -> Result<Audit, StoreError> {
        let (totals, end) = (self.statement.totals, self.statement.position);
        let mut audit = Audit { totals, records: 0, problems: Vec::new() };
        let (mut segments, mut sums) = (self.segments_from(Position(0)), None);
        while let Some(segment) = segments.next().await?
            && let Some(first) = segment.records.first().filter(|first| first.position <= end)
        {
            let opening = (i128::from(segment.credited.0), i128::from(segment.spent.0));
            if sums.is_some_and(|sums| sums != opening) {
                audit.problems.push(format!("records are missing or changed before {}", first.at));
            }
            let (credited, spent) = sums.insert(opening);
            for record in segment.records.iter().take_while(|record| record.position <= end) {
                audit.records += 1;
                match record.deed {
                    Deed::Credit => *credited += i128::from(record.amount.0),
                    Deed::Call { .. } => *spent += i128::from(record.amount.0),
                    Deed::Refund(_) => *spent -= i128::from(record.amount.0),
                }
            }
        }
        if let Some((credited, spent)) =
            sums.filter(|sums| *sums != (totals.credited.0.into(), totals.spent.0.into()))
        {
            audit.problems.push(format!(
                "the records add up to {credited} credited and {spent} spent, but the account has {} and {}",
                totals.credited, totals.spent
            ));
        }
        Ok(audit)
    }
}
