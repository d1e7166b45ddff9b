//! How a model writes reasoning, text and tool calls.
//!
//! A [`Format`] is found once for a model. For each prompt it gives a [`Turn`], and that gives both a streaming
//! [`Parser`] and a [`ReplyGrammar`]. They come from one description, so they cannot disagree. The crate's README has
//! an example.

mod declared;
mod grammar;
mod guide;
mod harmony;
mod kinds;
mod layout;
mod outline;
mod parser;
mod pattern;
mod probe;
mod reply;
mod schema;
mod tools;
mod turn;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use decode_core::TokenId;

pub use self::grammar::{ReplyGrammar, ValueSchema};
use self::layout::Layout;
pub use self::parser::Parser;
use self::pattern::{Pattern, Unit, Units, chars};
pub use self::reply::{Delta, Reply, ToolCall};
pub use self::tools::ToolChoice;
pub use self::turn::Turn;
use crate::Encoder;

/// One model's way of writing a reply. Clones are cheap.
#[derive(Clone)]
pub struct Format {
    layout: Arc<Layout>,
    /// The tokens in the layout.
    markers: Arc<HashSet<TokenId>>,
    vocabulary: Arc<dyn Encoder>,
}

impl Format {
    /// Finds the format from the model's `response_template`, and by rendering its chat template with made-up replies.
    /// That takes a few dozen renderings, so keep the result. Where nothing is found, a reply is all text.
    pub fn find(encoder: Arc<dyn Encoder>) -> Self {
        let with = |layout: Layout| Self {
            markers: Arc::new(layout.tokens()),
            layout: Arc::new(layout),
            vocabulary: encoder.clone(),
        };
        let Some(template) = encoder.chat_template() else { return with(Layout::default()) };
        let markers = encoder.markers();
        let (mut layout, exam) = probe::layout(template, &markers);
        if !exam.is_some_and(|exam| exam.is_passed_by(&with(layout.clone()))) {
            layout.calls = None;
        }
        harmony::add_forms(&mut layout, &markers);
        if let Some(declared) = template.response_template() {
            declared::apply(declared, &mut layout, &markers);
        }
        with(layout)
    }

    /// Whether it is known how the model calls a tool.
    pub fn has_calls(&self) -> bool {
        self.layout.calls.is_some()
    }

    /// Whether it is known how the model sets its reasoning apart.
    pub fn has_reasoning(&self) -> bool {
        self.layout.reasoning.is_some()
    }

    /// Whether `text` names a marker of reasoning or of a channel, such as `</think>`.
    pub fn is_marked(&self, text: &str) -> bool {
        let reasoning = self.layout.reasoning.iter().flat_map(|reasoning| [&reasoning.open, &reasoning.close]);
        let mut markers = reasoning.chain(self.layout.text_opens()).filter_map(|pattern| pattern.marker());
        markers.any(|marker| text.contains(&self.name_of(marker)))
    }

    /// The reply to `prompt`, which any of `end_tokens` ends. The prompt shows whether reasoning is already open.
    pub fn turn(&self, prompt: &[TokenId], end_tokens: &[TokenId]) -> Turn {
        Turn::new(self.clone(), prompt, end_tokens)
    }

    /// `tokens` as the parser would see them.
    fn units(&self, tokens: &[TokenId]) -> Pattern {
        let is_marker = |token: &TokenId| self.markers.contains(token);
        let runs = tokens.chunk_by(|one, next| !is_marker(one) && !is_marker(next));
        let units = runs.map(|run| match run {
            [token] if is_marker(token) => vec![Unit::Token(*token)],
            text => chars(&self.name_of_tokens(text)),
        });
        units.flatten().collect()
    }

    /// `units` with each token's name spelled out.
    fn name_of(&self, units: &[Unit]) -> String {
        let name = |unit: &Unit| match *unit {
            Unit::Token(token) => self.name_of_tokens(&[token]),
            other => [other].text(),
        };
        units.iter().map(name).collect()
    }

    fn name_of_tokens(&self, tokens: &[TokenId]) -> String {
        let bytes: Vec<_> = tokens.iter().flat_map(|&token| self.vocabulary.bytes(token)).copied().collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The tokens with which the model would write `pattern`, without its slots.
    fn tokens_of(&self, pattern: &[Unit]) -> Vec<TokenId> {
        let split = |text: &str| self.vocabulary.tokenize(text).or_else(|| self.vocabulary.encode_bare(text).ok());
        let tokens = pattern.runs().map(|run| match run {
            [Unit::Token(token)] => vec![*token],
            text => split(&text.text()).unwrap_or_default(),
        });
        tokens.flatten().collect()
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Format")
            .field("has_reasoning", &self.has_reasoning())
            .field("has_calls", &self.has_calls())
            .finish_non_exhaustive()
    }
}
