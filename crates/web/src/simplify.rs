//! Reduces a page to the elements that Markdown has, with whole addresses in its links.
//!
//! Building a tree takes time that grows with the square of its depth, and a table takes memory
//! for its rows times its columns. A page is a stranger's input, so this pass bounds both first.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use html5ever::LocalName;
use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{
    BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer,
};
use url::Url;

/// Deeper elements, and further cells of a row, are kept as plain text.
const MAX_DEPTH: usize = 32;
const MAX_COLUMNS: usize = 64;
const MAX_ADDRESS_BYTES: usize = 2048;
/// The page ends at any of these.
const MAX_ELEMENTS: usize = 100_000;
const MAX_BYTES: usize = 4 << 20;
const MAX_TIME: Duration = Duration::from_secs(5);
/// How much is read between checks of those limits.
const STEP_BYTES: usize = 4096;

#[derive(Default)]
pub(crate) struct Simple {
    pub title: String,
    pub html: String,
    pub is_cut: bool,
}

pub(crate) fn simplify(mut html: &str, address: &str) -> Simple {
    let writer = Writer { base: Url::parse(address).ok(), ..Writer::default() };
    let tokenizer = Tokenizer::new(Sink(RefCell::new(writer)), Default::default());
    let (queue, start) = (BufferQueue::default(), Instant::now());
    while !html.is_empty() && !tokenizer.sink.0.borrow().is_full() && start.elapsed() < MAX_TIME {
        let (step, rest) = html.split_at(html.floor_char_boundary(STEP_BYTES));
        queue.push_back(step.into());
        // It pauses only when a sink asks to run a script.
        let _ = tokenizer.feed(&queue);
        html = rest;
    }
    tokenizer.end();
    Simple { is_cut: !html.is_empty(), ..tokenizer.sink.0.take().page }
}

struct Sink(RefCell<Writer>);

impl TokenSink for Sink {
    type Handle = ();

    fn process_token(&self, token: Token, _line: u64) -> TokenSinkResult<()> {
        let mut writer = self.0.borrow_mut();
        match token {
            Token::CharacterTokens(text) => writer.text(&text),
            Token::TagToken(tag) => {
                if let Some(kind) = writer.tag(&tag) {
                    return TokenSinkResult::RawData(kind);
                }
            }
            _ => {}
        }
        TokenSinkResult::Continue
    }
}

#[derive(Default)]
struct Writer {
    page: Simple,
    base: Option<Url>,
    /// The open elements, each with how many children it has had.
    open: Vec<(LocalName, usize)>,
    /// The element whose content is being passed over.
    hidden: Option<LocalName>,
    elements: usize,
}

impl Writer {
    fn is_full(&self) -> bool {
        self.elements > MAX_ELEMENTS || self.page.html.len() > MAX_BYTES
    }

    fn text(&mut self, text: &str) {
        match self.hidden.as_deref() {
            None => self.page.html += &escape(text),
            Some("title") => self.page.title += text,
            Some(_) => {}
        }
    }

    /// Says how to read what follows, if that is not markup.
    fn tag(&mut self, tag: &Tag) -> Option<RawKind> {
        let (name, is_start) = (&*tag.name, tag.kind == TagKind::StartTag);
        if self.hidden.is_some() {
            self.hidden.take_if(|hidden| !is_start && *hidden == tag.name);
            return None;
        }
        let raw = match name {
            "script" => Some(RawKind::ScriptData),
            "style" | "iframe" | "noembed" => Some(RawKind::Rawtext),
            "title" | "textarea" => Some(RawKind::Rcdata),
            _ => None,
        };
        match name {
            _ if raw.is_some() || matches!(name, "svg" | "template" | "select") => {
                self.hidden = (is_start && !tag.self_closing).then(|| tag.name.clone());
                return raw.filter(|_| self.hidden.is_some());
            }
            "base" => self.base = self.address(tag, "href").or(self.base.take()),
            "img" => {
                if let Some(source) = self.address(tag, "src") {
                    let alt = attribute(tag, "alt").unwrap_or_default();
                    self.write("img", &[("src", source.as_str()), ("alt", alt)]);
                }
            }
            "br" | "hr" => self.write(name, &[]),
            "a" | "b" | "strong" | "i" | "em" | "code" | "pre" | "blockquote" | "ul" | "ol"
            | "li" | "table" | "tr" | "td" | "th" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => {
                if is_start {
                    self.start(tag);
                } else if let Some(depth) = self.innermost(&[name]) {
                    self.close_to(depth);
                }
            }
            "p" | "div" | "section" | "article" | "main" | "header" | "footer" | "nav"
            | "aside" | "figure" | "figcaption" | "caption" | "dt" | "dd" | "details"
            | "summary" | "form" | "address" => self.separate(),
            _ => {}
        }
        None
    }

    fn start(&mut self, tag: &Tag) {
        // An item ends the one before it, whose end tag is optional.
        let (containers, most): (&[&str], _) = match &*tag.name {
            "li" => (&["ul", "ol"], usize::MAX),
            "tr" => (&["table"], usize::MAX),
            "td" | "th" => (&["tr"], MAX_COLUMNS),
            _ => (&[], usize::MAX),
        };
        if !containers.is_empty() {
            let container = self.innermost(containers).filter(|&depth| self.open[depth].1 < most);
            let Some(depth) = container else { return self.separate() };
            self.close_to(depth + 1);
            self.open[depth].1 += 1;
        }
        if self.open.len() >= MAX_DEPTH {
            return self.separate();
        }
        match &*tag.name {
            "a" => match self.address(tag, "href") {
                Some(target) => self.write("a", &[("href", target.as_str())]),
                None => return,
            },
            "code" => self.write("code", &[("class", attribute(tag, "class").unwrap_or_default())]),
            "ol" => self.write("ol", &[("start", attribute(tag, "start").unwrap_or("1"))]),
            name => self.write(name, &[]),
        }
        self.open.push((tag.name.clone(), 0));
    }

    /// Ends a paragraph, or only a word where Markdown has no paragraphs.
    fn separate(&mut self) {
        let html = &mut self.page.html;
        match self.open.last().map(|(name, _)| &**name) {
            None | Some("li" | "blockquote") if html.trim_end().ends_with("</p>") => {}
            None | Some("li" | "blockquote") => {
                self.elements += 1;
                *html += "<p></p>";
            }
            Some(_) if html.ends_with([' ', '>']) => {}
            Some(_) => html.push(' '),
        }
    }

    fn write(&mut self, name: &str, attributes: &[(&str, &str)]) {
        self.elements += 1;
        self.page.html.extend(["<", name]);
        for (name, value) in attributes {
            self.page.html.extend([" ", name, "=\"", &escape(value), "\""]);
        }
        self.page.html.push('>');
    }

    fn innermost(&self, names: &[&str]) -> Option<usize> {
        self.open.iter().rposition(|(name, _)| names.contains(&&**name))
    }

    fn close_to(&mut self, depth: usize) {
        for (name, _) in self.open.drain(depth..).rev() {
            if self.page.html.ends_with(' ') && &*name == "a" {
                self.page.html.pop();
                self.page.html += "</a> ";
            } else {
                self.page.html.extend(["</", &name, ">"]);
            }
        }
    }

    /// A link that can be followed: not a script, and not a picture's own bytes.
    fn address(&self, tag: &Tag, name: &str) -> Option<Url> {
        let url = Url::options().base_url(self.base.as_ref()).parse(attribute(tag, name)?).ok()?;
        let is_link = matches!(url.scheme(), "http" | "https" | "mailto");
        (is_link && url.as_str().len() <= MAX_ADDRESS_BYTES).then_some(url)
    }
}

fn attribute<'a>(tag: &'a Tag, name: &str) -> Option<&'a str> {
    tag.attrs.iter().find(|attribute| &*attribute.name.local == name).map(|found| &*found.value)
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}
