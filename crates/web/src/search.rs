//! `web_search`: a query to the operator's provider, and its results as a short list.

use serde::Deserialize;
use serde_json::json;
use tollgate_egress::Reach;
use tollgate_tool::{Call, Reply, Tool};

use crate::{Problem, SearchProvider, Web, describe};

const DEFAULT_RESULTS: usize = 10;
/// Both are Brave's limits.
const MAX_RESULTS: usize = 20;
const MAX_QUERY_CHARS: usize = 400;

#[derive(Deserialize)]
pub(crate) struct Query {
    pub query: String,
    count: Option<usize>,
    pub time_range: Option<Period>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Period {
    Day,
    Month,
    Year,
}

impl Query {
    pub fn count(&self) -> usize {
        self.count.unwrap_or(DEFAULT_RESULTS)
    }
}

#[derive(Deserialize)]
pub(crate) struct Hit {
    title: Option<String>,
    url: Option<String>,
    #[serde(alias = "content")]
    description: Option<String>,
}

pub(crate) fn tool() -> Tool {
    let description = "Search the web. Gives each result's title, address and an excerpt.";
    let properties = json!({
        "query": {"type": "string", "minLength": 1, "maxLength": MAX_QUERY_CHARS},
        "count": {"type": "integer", "minimum": 1, "maximum": MAX_RESULTS, "default": DEFAULT_RESULTS},
        "time_range": {
            "type": "string",
            "enum": ["day", "month", "year"],
            "description": "Only pages from the last day, month or year.",
        },
    });
    describe("search", description, true, properties)
}

impl Web {
    pub(crate) async fn search(
        &self,
        provider: &SearchProvider,
        query: Query,
        call: &Call,
    ) -> Result<Reply, Problem> {
        let answer = self.exchange(provider.request(&query)?, Reach::Operator, call).await?;
        let hits = provider.hits(&answer).map_err(Problem::Reported)?;
        let entries: Vec<_> = (hits.iter().filter(|hit| hit.url.is_some()).zip(1..=query.count()))
            .map(|(hit, rank)| {
                let lines = [&hit.title, &hit.url, &hit.description].into_iter().flatten();
                let lines = lines.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
                format!("{rank}. {}", lines.collect::<Vec<_>>().join("\n   ").trim_end())
            })
            .collect();
        Ok(Reply::text(&match entries.is_empty() {
            true => "No results. Try other or fewer words.".into(),
            false => entries.join("\n\n"),
        }))
    }
}
