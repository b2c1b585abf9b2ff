//! Ranked search over tools. `bm25` stems and weighs the words; its own scorer sorts every match
//! and cannot filter, so the weights are kept here by word and only the best few are sorted.

use bm25::{Embedder, EmbedderBuilder};
use foldhash::{HashMap, HashSet};
use tollgate_tool::ToolSpec;

/// How much of a description or a query is read.
const MAX_TEXT_BYTES: usize = 2_000;

pub(super) struct Index {
    embedder: Embedder<u64>,
    /// By word: each tool that has it, and its weight there.
    postings: HashMap<u64, Vec<(u32, f32)>>,
    tools: usize,
}

impl Index {
    pub(super) fn new<'a>(tools: impl Iterator<Item = (&'a str, &'a ToolSpec)>) -> Self {
        let texts: Vec<_> = tools.map(|(name, spec)| text_of(name, spec)).collect();
        let total: usize = texts.iter().map(|text| text.split_whitespace().count()).sum();
        let embedder =
            EmbedderBuilder::<u64>::with_avgdl(total as f32 / texts.len().max(1) as f32).build();
        let mut postings = HashMap::<u64, Vec<(u32, f32)>>::default();
        for (tool, text) in (0..).zip(&texts) {
            for word in embedder.embed(text).0 {
                let list = postings.entry(word.index).or_default();
                if list.last().is_none_or(|(last, _)| *last != tool) {
                    list.push((tool, word.value));
                }
            }
        }
        Self { embedder, postings, tools: texts.len() }
    }

    /// The positions of the best matches, best first.
    pub(super) fn best(
        &self,
        query: &str,
        limit: usize,
        visible: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let words: HashSet<u64> = self.embedder.embed(&words(query)).indices().copied().collect();
        let mut scores = vec![0_f32; self.tools];
        for list in words.iter().filter_map(|word| self.postings.get(word)) {
            let having = list.len() as f32;
            let rarity = ((self.tools as f32 - having + 0.5) / (having + 0.5)).ln_1p();
            for (tool, weight) in list {
                scores[*tool as usize] += rarity * weight;
            }
        }
        let mut found: Vec<_> =
            (0..self.tools).filter(|&tool| scores[tool] > 0.0 && visible(tool)).collect();
        let better = |a: &usize, b: &usize| scores[*b].total_cmp(&scores[*a]).then(a.cmp(b));
        if found.len() > limit {
            found.select_nth_unstable_by(limit, better);
            found.truncate(limit);
        }
        found.sort_unstable_by(better);
        found
    }
}

/// The name counts twice, since it says the most about what a tool does.
fn text_of(name: &str, spec: &ToolSpec) -> String {
    let title = spec.rest.get("title").and_then(|title| title.as_str()).unwrap_or_default();
    let description = spec.description.as_deref().unwrap_or_default();
    [name, &spec.name, title, description].map(words).join(" ")
}

/// Splits `listPets`, `list_pets` and `HTTPServer` into words.
fn words(text: &str) -> String {
    let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
    let mut spaced = String::with_capacity(text.len() + 8);
    let (mut chars, mut previous) = (text.chars().peekable(), ' ');
    while let Some(char) = chars.next() {
        let starts_word = previous.is_lowercase()
            || previous.is_uppercase()
                && chars.peek().is_some_and(|next| next.is_lowercase() && *next != 's');
        if char.is_uppercase() && starts_word {
            spaced.push(' ');
        }
        spaced.push(if char.is_alphanumeric() { char } else { ' ' });
        previous = char;
    }
    spaced
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_split_on_underscores_and_case() {
        assert_eq!(
            super::words("shop_listPets HTTPServer URLs"),
            "shop list Pets HTTP Server URLs"
        );
    }
}
