//! `web_fetch`: a page as Markdown, a part at a time.

use http::HeaderValue;
use http::header::{ACCEPT, RETRY_AFTER};
use serde::Deserialize;
use serde_json::json;
use tollgate_egress::Reach;
use tollgate_media::Media;
use tollgate_tool::{Call, Failure, Reply, Tool};

use crate::exchange::{self, Answer, MAX_BODY_BYTES};
use crate::{Problem, Web, describe, markdown};

/// How many characters of a page one call returns.
const PART_CHARS: usize = 50_000;
/// How many of an error page.
const ERROR_CHARS: usize = 2_000;

#[derive(Deserialize)]
pub(crate) struct Wanted {
    url: String,
    offset: Option<usize>,
}

pub(crate) fn tool() -> Tool {
    let description = "Read a web page as Markdown. Its scripts are not run. A long page comes in \
                       parts, each ending with the offset of the next.";
    let properties = json!({
        "url": {"type": "string", "description": "An http:// or https:// address."},
        "offset": {"type": "integer", "minimum": 0, "description": "The character to start at."},
    });
    describe("fetch", description, true, properties)
}

impl Web {
    pub(crate) async fn fetch(&self, wanted: Wanted, call: &Call) -> Result<Reply, Problem> {
        let mut request = exchange::get(&wanted.url)?;
        let accept = HeaderValue::from_static("text/markdown, text/html, text/*;q=0.9, */*;q=0.5");
        request.headers_mut().insert(ACCEPT, accept);
        let answer = self.exchange(request, Reach::Tenant, call).await?;
        let media = Media::of(&answer.headers);
        let page = self.readable(&answer, &media).await?;

        if !answer.status.is_success() {
            let wait = answer.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok());
            let wait = wait.map(|wait| format!(" (Retry-After: {wait})")).unwrap_or_default();
            let start: String = page.unwrap_or_default().text.chars().take(ERROR_CHARS).collect();
            return Err(Problem::Reported(format!("HTTP {}{wait}\n\n{start}", answer.status)));
        }
        match page {
            Some(page) => part(&page, wanted.offset.unwrap_or(0)).map(|text| Reply::text(&text)),
            None if media.is_picture() && !answer.is_cut => {
                Ok(Reply::blocks(&media.blocks(&answer.body), None, false))
            }
            None => Err(Problem::Reported(format!(
                "This address holds a binary file ({}), not a page. Download it with a command \
                 such as `curl -O`, and read it with a program for its format.",
                media.essence()
            ))),
        }
    }

    async fn readable(&self, answer: &Answer, media: &Media) -> Result<Option<Page>, Problem> {
        let text = media.is_text().then(|| media.decode(&answer.body));
        let Some(text) = text.filter(|text| !text.contains('\0')) else { return Ok(None) };
        let (text, is_cut) = (text.into_owned(), answer.is_cut);
        if !media.is_html() {
            return Ok(Some(Page { text, is_cut }));
        }
        let (address, turn) =
            (answer.uri.to_string(), self.conversions.clone().acquire_owned().await);
        let conversion = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            markdown::convert(&text, &address)
        });
        let page = conversion.await.map_err(|error| Failure::broke("page_unreadable", error))?;
        Ok(Some(Page { is_cut: is_cut || page.is_cut, ..page }))
    }
}

#[derive(Default)]
pub(crate) struct Page {
    pub text: String,
    /// A limit ended it early.
    pub is_cut: bool,
}

fn part(page: &Page, offset: usize) -> Result<String, Problem> {
    let mut text =
        tollgate_media::part(&page.text, offset, PART_CHARS).map_err(Problem::Reported)?;
    if text.trim().is_empty() {
        text = "[The page has no text. It may need scripts, which only a browser runs.]".into();
    }
    if page.is_cut {
        text += &format!(
            "\n\n[The page is too large or never ends. Only its start was read, at most {} MB.]",
            MAX_BODY_BYTES >> 20
        );
    }
    Ok(text)
}
