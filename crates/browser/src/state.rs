//! What is known of the browser's pages, kept up to date from its events. It does no I/O.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::capture::DOWNLOADS;
use crate::devtools::Message;

/// Past this the oldest page is closed.
const MAX_PAGES: usize = 5;
const MAX_NOTES: usize = 10;
const MAX_NOTE_CHARS: usize = 500;
/// Of a page's unfinished requests, and of its elements' references.
const MAX_REQUESTS: usize = 1000;
const MAX_REFERENCES: usize = 100_000;
/// An event larger than this says nothing that is needed.
const MAX_EVENT_BYTES: usize = 4 << 20;

const VIEWPORT: (u32, u32) = (1280, 800);

#[derive(Default)]
pub(crate) struct Page {
    /// Also the id of its main frame.
    pub target: String,
    pub session: String,
    pub is_loading: bool,
    pub has_crashed: bool,
    /// Its document's HTTP status.
    pub status: Option<u16>,
    pub requests: HashSet<String>,
    /// The reference of each DOM node that a snapshot of this document has shown.
    references: HashMap<u64, u64>,
}

/// A command that an event calls for, whose answer does not matter.
pub(crate) struct Reaction {
    pub session: Option<String>,
    pub method: &'static str,
    pub params: Value,
}

#[derive(Default)]
pub(crate) struct State {
    /// The last is the one that is acted on. When a pop-up closes, its opener is again.
    pub pages: Vec<Page>,
    /// What happened that the page itself does not show.
    pub notes: Vec<String>,
    pub accepts_dialogs: bool,
    last_reference: u64,
}

/// The fields of all the events that matter.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    session_id: String,
    target_info: Named,
    frame: Named,
    frame_id: String,
    request_id: String,
    r#type: String,
    response: Named,
    message: String,
    suggested_filename: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Named {
    id: String,
    target_id: String,
    status: Option<u16>,
}

impl State {
    pub fn observe(&mut self, message: &Message) -> Vec<Reaction> {
        let params = message.params.as_ref().filter(|text| text.get().len() <= MAX_EVENT_BYTES);
        let event = params.and_then(|text| serde_json::from_str(text.get()).ok());
        let event: Event = event.unwrap_or_default();
        match message.method.as_str() {
            "Target.attachedToTarget" => return self.open(event),
            "Target.detachedFromTarget" => {
                self.pages.retain(|page| page.session != event.session_id)
            }
            "Page.javascriptDialogOpening" => return vec![self.answer(event, message)],
            "Browser.downloadWillBegin" => {
                self.note(format!("A download began: {DOWNLOADS}/{}", event.suggested_filename));
            }
            method => {
                let is_its = |page: &&mut Page| Some(&page.session) == message.session_id.as_ref();
                if let Some(page) = self.pages.iter_mut().find(is_its) {
                    page.observe(method, event);
                }
            }
        }
        Vec::new()
    }

    /// A new page waits to be let go, so that none of its dialogs or requests is missed.
    fn open(&mut self, event: Event) -> Vec<Reaction> {
        let (width, height) = VIEWPORT;
        let screen =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        let steps = [
            ("Page.enable", json!({})),
            ("Inspector.enable", json!({})),
            ("Network.enable", json!({"maxTotalBufferSize": 0, "maxPostDataSize": 1})),
            ("Emulation.setDeviceMetricsOverride", screen),
            ("Runtime.runIfWaitingForDebugger", json!({})),
        ];
        let session = Some(event.session_id.clone());
        let mut reactions = Vec::from(steps.map(|(method, params)| Reaction {
            session: session.clone(),
            method,
            params,
        }));
        if !self.pages.is_empty() {
            self.note("A new tab opened, and is now the page that these tools act on.".into());
        }
        let target = event.target_info.target_id;
        self.pages.push(Page { target, session: event.session_id, ..Page::default() });
        if self.pages.len() > MAX_PAGES {
            let params = json!({"targetId": self.pages.remove(0).target});
            reactions.push(Reaction { session: None, method: "Target.closeTarget", params });
        }
        reactions
    }

    /// A dialog stops its page until it is answered. A question gets a no unless the caller said yes.
    fn answer(&mut self, event: Event, message: &Message) -> Reaction {
        let is_question = matches!(event.r#type.as_str(), "confirm" | "prompt");
        let accept = !is_question || self.accepts_dialogs;
        if event.r#type != "beforeunload" {
            let outcome = if accept { "accepted" } else { "dismissed (accept_dialog accepts it)" };
            self.note(format!(
                "The page's {} dialog was {outcome}: {}",
                event.r#type, event.message
            ));
        }
        let (session, params) = (message.session_id.clone(), json!({"accept": accept}));
        Reaction { session, method: "Page.handleJavaScriptDialog", params }
    }

    pub fn note(&mut self, note: String) {
        if self.notes.len() < MAX_NOTES {
            self.notes.push(note.chars().take(MAX_NOTE_CHARS).collect());
        }
    }

    /// A node keeps its reference while its document lasts, and no number is ever used again, so an
    /// old reference cannot click something on a new page.
    pub fn reference(&mut self, node: u64) -> Option<u64> {
        let references = &mut self.pages.last_mut()?.references;
        if references.len() >= MAX_REFERENCES {
            references.clear();
        }
        Some(*references.entry(node).or_insert_with(|| {
            self.last_reference += 1;
            self.last_reference
        }))
    }

    pub fn node(&self, reference: u64) -> Option<u64> {
        let mut references = self.pages.last()?.references.iter();
        references.find(|(_, known)| **known == reference).map(|(node, _)| *node)
    }
}

impl Page {
    fn observe(&mut self, method: &str, event: Event) {
        let is_main = event.frame_id == self.target;
        match method {
            "Page.frameStartedLoading" | "Page.frameStartedNavigating" if is_main => {
                self.is_loading = true
            }
            "Page.frameStoppedLoading" if is_main => self.is_loading = false,
            "Page.frameNavigated" if event.frame.id == self.target => {
                self.references.clear();
                self.requests.clear();
            }
            "Inspector.targetCrashed" => self.has_crashed = true,
            "Network.requestWillBeSent" if is_main && event.r#type == "Document" => {
                self.status = None
            }
            "Network.requestWillBeSent"
                if self.requests.len() < MAX_REQUESTS && event.request_id.len() < 64 =>
            {
                self.requests.insert(event.request_id);
            }
            "Network.responseReceived" if is_main && event.r#type == "Document" => {
                self.status = event.response.status;
            }
            "Network.loadingFinished" | "Network.loadingFailed" => {
                self.requests.remove(&event.request_id);
            }
            _ => {}
        }
    }
}
