//! Reads one account's segments and usage rows.

use std::ops::Range;

use tollgate_model::{AccountId, CallId};
use tollgate_store::{Journal, KeyRange, Order, StoreError};

use super::{CallRecord, Cursor, FeedItem, Page, UsageRow};
use crate::account::rows::{DailyUsage, Key, UsageKey};
use crate::calendar::Day;
use crate::command::Statement;
use crate::layout::{self, Book, Kind, Scan};
use crate::segment::{Position, Segment};

/// The store has all of the account up to `statement`, and perhaps more.
pub(crate) struct Reader<'a> {
    journal: &'a dyn Journal,
    book: Book,
    pub(crate) statement: Statement,
}

pub(super) struct Segments<'a>(Scan<'a>);

impl Segments<'_> {
    pub(super) async fn next(&mut self) -> Result<Option<Segment>, StoreError> {
        self.0.next().await?.map(|row| layout::decode(&row.value)).transpose()
    }
}

impl<'a> Reader<'a> {
    pub(crate) fn new(journal: &'a dyn Journal, account: AccountId, statement: Statement) -> Self {
        Self { journal, book: Book { account, generation: statement.generation }, statement }
    }

    /// From the segment that has `position`, or the first after it.
    pub(super) fn segments_from(&self, position: Position) -> Segments<'a> {
        Segments(Scan::new(self.journal, self.from(position), Order::Ascending))
    }

    pub(crate) async fn calls(
        &self,
        before: Option<Cursor>,
        limit: usize,
    ) -> Result<Page<CallRecord>, StoreError> {
        let mut range = self.book.all(Kind::Segment);
        if let Some(Cursor(before)) = before
            && let Some(last) =
                self.journal.scan(self.from(before), Order::Ascending, 1).await?.pop()
        {
            range.end = [&last.key[..], &[0]].concat();
        }
        let mut segments = Segments(Scan::new(self.journal, range, Order::Descending));
        let (mut calls, mut last, mut next_cursor) = (Vec::new(), before, None);
        'segments: while let Some(segment) = segments.next().await? {
            for record in segment
                .records
                .iter()
                .rev()
                .filter(|record| before.is_none_or(|before| record.position < before.0))
            {
                let Some(call) = CallRecord::of(&segment, record) else { continue };
                if calls.len() == limit {
                    next_cursor = last;
                    break 'segments;
                }
                calls.push(call);
                last = Some(Cursor(record.position));
            }
        }
        Ok(Page { items: self.with_refunds(calls).await?, next_cursor })
    }

    pub(crate) async fn feed(
        &self,
        after: Cursor,
        limit: usize,
    ) -> Result<Page<FeedItem>, StoreError> {
        let (mut items, mut segments) = (Vec::new(), self.segments_from(after.0));
        while items.len() < limit
            && let Some(segment) = segments.next().await?
        {
            let later = segment.records.iter().filter(|record| record.position > after.0);
            items.extend(
                later.take(limit - items.len()).map(|record| FeedItem::of(&segment, record)),
            );
        }
        let next_cursor = Some(items.last().map_or(after, |item: &FeedItem| item.cursor));
        Ok(Page { items, next_cursor })
    }

    /// A call's id tells when it was minted, which is nearly where its record is.
    pub(crate) async fn find(&self, call: CallId) -> Result<Option<CallRecord>, StoreError> {
        let late =
            self.journal.get(&[self.book.key(Kind::Late, call.as_bytes())]).await?.pop().flatten();
        let late = late.map(|row| layout::decode::<Position>(&row)).transpose()?;
        let within = late.map_or_else(|| Position::near(call), |position| position..position);
        let mut segments = self.segments_from(within.start);
        while let Some(segment) = segments.next().await? {
            if let Some(record) =
                segment.records.iter().find(|record| record.settles() == Some(call))
            {
                return Ok(CallRecord::of(&segment, record));
            }
            if segment.records.last().is_none_or(|last| last.position >= within.end) {
                break;
            }
        }
        Ok(None)
    }

    pub(super) async fn with_refunds(
        &self,
        mut calls: Vec<CallRecord>,
    ) -> Result<Vec<CallRecord>, StoreError> {
        let keys: Vec<_> = calls.iter().map(|call| call.id.stored(&self.book)).collect();
        for (call, row) in calls.iter_mut().zip(self.journal.get(&keys).await?) {
            call.refunded = layout::decode_or_default(row)?;
        }
        Ok(calls)
    }

    pub(crate) async fn usage(&self, days: Range<Day>) -> Result<Vec<UsageRow>, StoreError> {
        let [start, end] =
            [days.start, days.end].map(|day| self.book.key(Kind::Usage, &layout::dated(day, &[])));
        let prefix = self.book.key(Kind::Usage, &[]).len();
        let (mut usage, mut rows) =
            (Vec::new(), Scan::new(self.journal, KeyRange { start, end }, Order::Ascending));
        while let Some(row) = rows.next().await? {
            let UsageKey { day, gateway, caller, tool } = UsageKey::parse(&row.key[prefix..])
                .ok_or_else(|| layout::corrupt("a usage key"))?;
            let DailyUsage { calls, errors, cost, refunded } = layout::decode(&row.value)?;
            usage.push(UsageRow {
                day: day.date(),
                gateway,
                caller,
                tool,
                calls,
                errors,
                cost,
                refunded,
            });
        }
        Ok(usage)
    }

    fn from(&self, position: Position) -> KeyRange {
        KeyRange {
            start: self.book.key(Kind::Segment, &position.key()),
            ..self.book.all(Kind::Segment)
        }
    }
}
