//! A still view of a store that is being written to, which sled does not offer. It is read in key
//! order, and the writer keeps the old value of any key that it changes ahead of the reader.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::appender::Request;
use super::documents::DOCUMENT;
use super::journal::JOURNAL;
use super::packs::{PACK, unpack};
use super::values::Values;
use super::writer::Write;
use super::{Embedded, closed};
use crate::backup::Item;
use crate::{KeyRange, Order, StoreError};

/// A page is read on the writer's thread, so it is kept short.
const PAGE_BYTES: usize = 256 << 10;
/// A backup that falls so far behind is given up.
const MAX_PRESERVED_BYTES: usize = 512 << 20;

type Page = BTreeMap<Vec<u8>, Option<Bytes>>;

pub(super) struct Snapshot {
    unread: KeyRange,
    /// `None` for a key that did not exist.
    preserved: Page,
    preserved_bytes: usize,
}

impl Snapshot {
    pub(super) fn preserve(&mut self, values: &Values, key: &[u8]) -> Result<(), StoreError> {
        let ahead = key >= &self.unread.start[..] && !self.preserved.contains_key(key);
        if ahead && self.preserved_bytes <= MAX_PRESERVED_BYTES {
            let old = values.get(key)?.map(|stored| stored.bytes);
            self.preserved_bytes += key.len() + old.as_ref().map_or(0, Bytes::len);
            self.preserved.insert(key.to_vec(), old);
        }
        Ok(())
    }

    /// Empty at the end.
    fn next_page(&mut self, values: &Values) -> Result<Page, StoreError> {
        if self.preserved_bytes > MAX_PRESERVED_BYTES {
            return Err(StoreError::Unavailable("the backup is read too slowly to keep up".into()));
        }
        let (mut page, mut bytes) = (Page::new(), 0);
        while bytes < PAGE_BYTES {
            let Some((key, stored)) = values.scan(self.unread.clone(), Order::Ascending, 1)?.pop()
            else {
                self.unread.start = self.unread.end.clone();
                break;
            };
            bytes += key.len() + stored.bytes.len();
            self.unread = self.unread.clone().after(&key);
            page.insert(key.to_vec(), Some(stored.bytes));
        }
        let ahead = self.preserved.split_off(&self.unread.start);
        page.append(&mut std::mem::replace(&mut self.preserved, ahead));
        Ok(page)
    }
}

impl Embedded {
    pub(crate) async fn export(&self, items: mpsc::Sender<Item>) -> Result<(), StoreError> {
        let unread = KeyRange { start: vec![DOCUMENT], end: vec![JOURNAL + 1] };
        let snapshot =
            Arc::new(Mutex::new(Snapshot { unread, preserved: Page::new(), preserved_bytes: 0 }));
        let registered = Arc::downgrade(&snapshot);
        let register: Write = Box::new(move |transaction| {
            transaction.snapshots.retain(|snapshot| snapshot.strong_count() > 0);
            transaction.snapshots.push(registered);
            Ok(0)
        });
        self.submit(&self.requests, |reply| Request::WhenDrained(register, reply)).await?;

        loop {
            let (snapshot, (reply, page)) = (snapshot.clone(), oneshot::channel());
            self.write(move |transaction| {
                let _ = reply.send(snapshot.lock().next_page(transaction.values)?);
                Ok(0)
            })
            .await?;
            let page = page.await.map_err(|_| closed())?;
            if page.is_empty() {
                return Ok(());
            }
            for (key, value) in page.into_iter().filter_map(|(key, value)| Some((key, value?))) {
                for item in items_in(&key, value)? {
                    if items.send(item).await.is_err() {
                        return Ok(());
                    }
                }
            }
        }
    }
}

fn items_in(key: &[u8], value: Bytes) -> Result<Vec<Item>, StoreError> {
    Ok(match key[0] {
        JOURNAL => vec![Item::Row { key: key[1..].to_vec(), value }],
        PACK => {
            unpack(key, &value)?.into_iter().map(|(key, value)| Item::Row { key, value }).collect()
        }
        _ => {
            let name = str::from_utf8(&key[1..]).ok().and_then(|name| name.split_once('\0'));
            let document = |(space, key): (&str, &str)| Item::Document {
                space: space.into(),
                key: key.into(),
                value,
            };
            Vec::from_iter(name.map(document))
        }
    })
}
