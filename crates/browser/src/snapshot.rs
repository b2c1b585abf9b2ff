//! A page in words: its visible text, or its outline with a reference for each control.

use serde::Deserialize;
use serde_json::json;
use tollgate_tool::Reply;

use crate::driver::Driver;
use crate::error::{Error, Result};
use crate::outline::{Line, Node, outline};

/// How many characters of a page one call returns.
const PART_CHARS: usize = 30_000;
const MAX_TEXT_CHARS: usize = 2_000_000;
const MAX_FRAMES: usize = 10;

#[derive(Clone, Copy)]
pub(crate) enum View {
    Text,
    Outline,
}

#[derive(Deserialize)]
struct Tree {
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
struct Described {
    node: Owner,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Owner {
    frame_id: Option<String>,
}

impl Driver {
    /// With `checks_status`, an HTTP error page is an error result.
    pub async fn show(&mut self, view: View, offset: usize, checks_status: bool) -> Result<Reply> {
        let (heading, text) = match self.read(view).await {
            // It moved on while it was being read, as a page that redirects by script does.
            Err(Error::Command(_)) => {
                self.settle().await?;
                self.read(view).await?
            }
            read => read?,
        };
        let part = tollgate_media::part(&text, offset, PART_CHARS).map_err(Error::Refused)?;
        let part = if part.trim().is_empty() { "[The page shows no text.]" } else { &part };
        let text = format!("{heading}\n\n{part}");
        let has_failed = checks_status && self.failed_status().is_some();
        Ok(if has_failed { Reply::error(&text) } else { Reply::text(&text) })
    }

    async fn read(&mut self, view: View) -> Result<(String, String)> {
        let text = match view {
            View::Text => {
                let root = "(document.body ?? document.documentElement)";
                let script = format!("({root}?.innerText ?? {root}?.textContent ?? '')");
                let script = format!("{script}.slice(0, {MAX_TEXT_CHARS}).toWellFormed()");
                self.evaluate(&script).await?.value.unwrap_or_default()
            }
            View::Outline => self.outline().await?,
        };
        Ok((self.heading().await?, text))
    }

    async fn outline(&mut self) -> Result<String> {
        let mut waiting = self.lines(None, 0).await?;
        let (mut text, mut frames) = (String::new(), 0);
        while let Some(line) = waiting.pop().filter(|_| text.len() < MAX_TEXT_CHARS) {
            text.extend(["  ".repeat(line.depth).as_str(), "- ", &line.text]);
            if let Some(reference) = line.control.and_then(|node| self.state.reference(node)) {
                text += &format!(" [ref=e{reference}]");
            }
            text.push('\n');
            if let Some(owner) = line.frame.filter(|_| frames < MAX_FRAMES) {
                frames += 1;
                match self.frame_lines(owner, line.depth + 1).await {
                    // Frames come and go, and the rest of the page is still worth having.
                    Err(Error::Command(_)) => {}
                    lines => waiting.extend(lines?),
                }
            }
        }
        Ok(text)
    }

    async fn frame_lines(&mut self, owner: u64, depth: usize) -> Result<Vec<Line>> {
        let described: Described =
            self.ask("DOM.describeNode", json!({"backendNodeId": owner})).await?;
        match described.node.frame_id {
            Some(frame) => self.lines(Some(frame), depth).await,
            None => Ok(Vec::new()),
        }
    }

    /// A frame's lines, last first.
    async fn lines(&mut self, frame: Option<String>, depth: usize) -> Result<Vec<Line>> {
        let params = frame.map_or(json!({}), |frame| json!({"frameId": frame}));
        let tree: Tree = self.ask("Accessibility.getFullAXTree", params).await?;
        Ok(outline(tree.nodes, depth).into_iter().rev().collect())
    }
}
