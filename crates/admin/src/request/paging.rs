//! Lists. A cursor names the last item given, so changes between pages cause no gaps or repeats.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Problem;

const MAX_LIMIT: usize = 1_000;

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "usize")]
pub(crate) struct Limit(pub(crate) usize);

impl Limit {
    pub(crate) const MAX: Self = Self(MAX_LIMIT);
}

impl Default for Limit {
    fn default() -> Self {
        Self(100)
    }
}

impl TryFrom<usize> for Limit {
    type Error = String;

    fn try_from(limit: usize) -> Result<Self, String> {
        (1..=MAX_LIMIT)
            .contains(&limit)
            .then_some(Self(limit))
            .ok_or_else(|| format!("must be from 1 to {MAX_LIMIT}"))
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Paging {
    #[serde(default)]
    #[param(value_type = Option<usize>, minimum = 1, maximum = 1000)]
    pub(crate) limit: Limit,
    /// The `next_cursor` of the page before.
    pub(crate) cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// Null on the last page.
    pub(crate) next_cursor: Option<String>,
}

impl<T> Page<T> {
    pub(crate) fn map<U>(self, view: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(view).collect(), next_cursor: self.next_cursor }
    }
}

impl Paging {
    pub(crate) fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref().filter(|cursor| !cursor.is_empty())
    }

    pub(crate) fn bad_cursor() -> Problem {
        Problem::invalid("cursor", "must be a next_cursor that this list gave")
    }

    /// The key of the last item that was given.
    pub(crate) fn after(&self) -> Result<Option<String>, Problem> {
        let decode = |cursor| String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok();
        self.cursor().map(|cursor| decode(cursor).ok_or_else(Self::bad_cursor)).transpose()
    }

    /// A page from `items`, which start after the cursor and come in the order of their keys.
    pub(crate) fn take<K: AsRef<str>, T>(
        &self,
        items: impl IntoIterator<Item = (K, T)>,
    ) -> Page<T> {
        let mut items = items.into_iter();
        let taken: Vec<_> = items.by_ref().take(self.limit.0).collect();
        let last = items.next().and(taken.last());
        let next_cursor = last.map(|(key, _)| BASE64_URL_SAFE_NO_PAD.encode(key.as_ref()));
        Page { items: taken.into_iter().map(|(_, item)| item).collect(), next_cursor }
    }

    /// A page from a whole collection in any order.
    pub(crate) fn select<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        key: impl Fn(&T) -> String,
    ) -> Result<Page<T>, Problem> {
        let after = self.after()?.unwrap_or_default();
        let mut items: Vec<_> = items
            .into_iter()
            .map(|item| (key(&item), item))
            .filter(|(key, _)| *key > after)
            .collect();
        items.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(self.take(items))
    }
}
