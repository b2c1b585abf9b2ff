//! Clicking and typing, as real mouse and keyboard input that a page cannot tell from a person's.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::driver::Driver;
use crate::error::{Error, Result};

/// How a call names an element.
#[derive(Deserialize)]
pub(crate) struct Target {
    r#ref: Option<String>,
    selector: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Evaluated {
    #[serde(alias = "object")]
    result: Remote,
    exception_details: Option<Thrown>,
}

#[derive(Deserialize)]
struct Thrown {
    exception: Option<Remote>,
}

/// A string or an object in the page.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Remote {
    #[serde(default, deserialize_with = "only_text")]
    pub value: Option<String>,
    object_id: Option<String>,
    description: Option<String>,
}

/// A page can make any script of ours give anything.
fn only_text<'de, D: serde::Deserializer<'de>>(
    value: D,
) -> std::result::Result<Option<String>, D::Error> {
    Ok(match Value::deserialize(value)? {
        Value::String(text) => Some(text),
        _ => None,
    })
}

#[derive(Deserialize)]
struct Quads {
    quads: Vec<[f64; 8]>,
}

impl Driver {
    pub async fn click(&mut self, target: &Target) -> Result<()> {
        let element = self.find(target).await?;
        if self.prepare(&element, include_str!("aim.js"), "").await? {
            let Quads { quads } =
                self.ask("DOM.getContentQuads", json!({"objectId": element})).await?;
            let corners = quads.first().ok_or(Error::refused("The element is not visible."))?;
            let (x, y) = ((corners[0] + corners[4]) / 2.0, (corners[1] + corners[5]) / 2.0);
            self.tell("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y}))
                .await?;
            for kind in ["mousePressed", "mouseReleased"] {
                let event =
                    json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
                self.dispatch("Input.dispatchMouseEvent", event).await?;
            }
        }
        self.settle().await
    }

    /// Replaces what the field holds.
    pub async fn type_into(&mut self, target: &Target, text: &str, submit: bool) -> Result<()> {
        let element = self.find(target).await?;
        if self.prepare(&element, include_str!("focus.js"), text).await? {
            match text {
                "" => self.press("Delete", 46, "").await?,
                _ => self.dispatch("Input.insertText", json!({"text": text})).await?,
            }
        }
        if submit {
            self.press("Enter", 13, "\r").await?;
        }
        self.settle().await
    }

    async fn press(&mut self, key: &str, code: u8, text: &str) -> Result<()> {
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "code": key, "windowsVirtualKeyCode": code, "text": text});
            self.dispatch("Input.dispatchKeyEvent", event).await?;
        }
        Ok(())
    }

    /// Input that closes its own tab has worked, although it gets no answer.
    async fn dispatch(&mut self, method: &str, event: Value) -> Result<()> {
        let session = self.page()?.session.clone();
        let outcome = self.tell(method, event).await;
        let has_closed = self.state.pages.iter().all(|page| page.session != session);
        if has_closed && matches!(outcome, Err(Error::Command(_))) { Ok(()) } else { outcome }
    }

    /// The element's id as an object in the page.
    async fn find(&mut self, target: &Target) -> Result<String> {
        self.page()?;
        match (&target.r#ref, &target.selector) {
            (Some(reference), None) => {
                let digits = reference.trim_matches(|c: char| !c.is_ascii_digit());
                let stale = || {
                    Error::Refused(format!(
                        "There is no element {reference} on this page. Take a new browser_snapshot."
                    ))
                };
                let node = digits.parse().ok().and_then(|number| self.state.node(number));
                let node = json!({"backendNodeId": node.ok_or_else(stale)?});
                match self.remote("DOM.resolveNode", node).await {
                    Err(Error::Command(_)) => Err(stale()),
                    found => found?.object_id.ok_or_else(stale),
                }
            }
            (None, Some(selector)) => {
                let found =
                    self.evaluate(&format!("document.querySelector({})", json!(selector))).await?;
                found
                    .object_id
                    .ok_or_else(|| Error::Refused(format!("No element matches {selector:?}.")))
            }
            _ => Err(Error::refused(
                "Give either `ref`, from browser_snapshot, or a CSS `selector`.",
            )),
        }
    }

    /// Runs one of the scripts beside this file, and says whether input must follow.
    async fn prepare(&mut self, element: &str, script: &str, text: &str) -> Result<bool> {
        let call = json!({"objectId": element, "functionDeclaration": script, "arguments": [{"value": text}]});
        match self.remote("Runtime.callFunctionOn", call).await?.value.as_deref() {
            Some("") | None => Ok(true),
            Some("done") => Ok(false),
            Some(problem) => Err(Error::Refused(format!("The element {problem:.500}."))),
        }
    }

    pub async fn evaluate(&mut self, script: &str) -> Result<Remote> {
        self.remote("Runtime.evaluate", json!({"expression": script})).await
    }

    async fn remote(&mut self, method: &str, params: Value) -> Result<Remote> {
        let evaluated: Evaluated = self.ask(method, params).await?;
        let Some(thrown) = evaluated.exception_details else { return Ok(evaluated.result) };
        let cause =
            thrown.exception.and_then(|exception| exception.description).unwrap_or_default();
        Err(Error::Command(format!("{:.500}", cause.lines().next().unwrap_or("a script failed"))))
    }
}
