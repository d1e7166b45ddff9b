use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use decode_core::{Constraint, TokenId};
use serde_json::Value;

use super::guide::Guide;
use super::layout::Calls;
use super::pattern::{Pattern, Unit, Units};
use super::tools::{self, Tool};
use super::{Format, Parser, ReplyGrammar, ToolChoice, grammar, outline};
use crate::{Error, Result};

/// Enough of a prompt's last tokens to hold any marker, spelled byte by byte.
const LAST_TOKENS: usize = 256;

/// A drafter's work for each token grows with this.
const MAX_OUTLINE_TOKENS: usize = 4096;

/// Mistral's templates take no other length.
pub(super) const ID_LENGTH: usize = 9;

/// The reply to one prompt: where it starts, and what it may hold. Made by [`Format::turn`].
#[derive(Clone, Debug)]
pub struct Turn {
    pub(super) format: Format,
    pub(super) start: Start,
    /// White space that the prompt's last marker still owes.
    pub(super) padding: Pattern,
    pub(super) tools: Arc<[Tool]>,
    pub(super) names: Arc<[String]>,
    pub(super) choice: ToolChoice,
    pub(super) has_parallel_calls: bool,
    pub(super) has_content_grammar: bool,
    pub(super) max_reasoning_tokens: Option<usize>,
    pub(super) end_tokens: Arc<[TokenId]>,
    /// Keeps the ids of a chat's calls apart from turn to turn.
    prompt_hash: u64,
}

/// How far the prompt has written the reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Start {
    Fresh,
    InReasoning,
    AfterReasoning,
    InText,
}

impl Turn {
    pub(super) fn new(format: Format, prompt: &[TokenId], end_tokens: &[TokenId]) -> Self {
        let layout = &format.layout;
        let last = format.units(&prompt[prompt.len().saturating_sub(LAST_TOKENS)..]);
        let mut markers = vec![(Start::InText, &layout.text.open)];
        if let Some(reasoning) = &layout.reasoning {
            markers.push((Start::InReasoning, &reasoning.open));
            markers.extend((!reasoning.close_begins_turns).then_some((Start::AfterReasoning, &reasoning.close)));
        }
        markers.retain(|(_, marker)| !marker.is_blank() && last.trim_end().ends_with(marker.trim()));
        let (start, padding) = match markers.into_iter().max_by_key(|(_, marker)| marker.trim().len()) {
            Some((start, marker)) => {
                (start, marker.trailing_blanks().strip_prefix(last.trailing_blanks()).unwrap_or_default().to_vec())
            }
            None => (Start::Fresh, Vec::new()),
        };
        Self {
            format,
            start,
            padding,
            tools: Arc::default(),
            names: Arc::default(),
            choice: ToolChoice::None,
            has_parallel_calls: true,
            has_content_grammar: false,
            max_reasoning_tokens: None,
            end_tokens: end_tokens.into(),
            prompt_hash: hash(prompt),
        }
    }

    /// Says that the prompt ends with `text`, the start of this reply, as with
    /// [`continue_final_message`](crate::Chat::continue_final_message).
    #[must_use]
    pub fn continuing(self, text: &str) -> Self {
        let place = |marker: &Pattern| text.rfind(&self.format.name_of(marker.trim()));
        let start = match &self.format.layout.reasoning {
            Some(reasoning) if place(&reasoning.open) > place(&reasoning.close) => Start::InReasoning,
            _ if self.start == Start::AfterReasoning || text.is_empty() => return self,
            _ => Start::InText,
        };
        Self { start, padding: Vec::new(), ..self }
    }

    /// Says that all of the reply is the answer's text, as one of a closed set of choices is.
    #[must_use]
    pub fn text_only(self) -> Self {
        Self { start: Start::InText, padding: Vec::new(), has_content_grammar: true, ..self }
    }

    /// The tools that may be called, as OpenAI's API writes them.
    ///
    /// Unless `choice` is [`None`](ToolChoice::None), it fails if the format [has no calls](Format::has_calls), a tool
    /// is malformed, or the choice cannot be met.
    pub fn tools(self, tools: &[Value], choice: ToolChoice) -> Result<Self> {
        if choice == ToolChoice::None || (choice == ToolChoice::Auto && tools.is_empty()) {
            return Ok(Self { choice: ToolChoice::None, ..self });
        }
        let tools = tools::read(tools)?;
        let names: Arc<[_]> = tools.iter().map(|tool| tool.name.clone()).collect();
        let (place, problem) = match &choice {
            _ if tools.is_empty() => ("tool_choice", "asks for a call, and there are no `tools`".into()),
            ToolChoice::Function(name) if !names.contains(name) => {
                ("tool_choice", format!("names the function {name:?}, which is not among the `tools`"))
            }
            _ if !self.format.has_calls() => {
                let problem = "cannot be called, as the model's chat template does not show how it writes a call; set \
                               `tool_choice` to `none` to get the raw text";
                ("tools", problem.into())
            }
            _ => return Ok(Self { tools: tools.into(), names, choice, ..self }),
        };
        Err(Error::BadChat { place: place.into(), problem })
    }

    /// Says whether a reply may hold more than one call, where its format can. The default is true.
    #[must_use]
    pub fn parallel_tool_calls(self, allowed: bool) -> Self {
        Self { has_parallel_calls: allowed, ..self }
    }

    /// Has the [constraint](Self::constraint) close the reasoning after this many tokens. By default there is no limit.
    #[must_use]
    pub fn max_reasoning_tokens(self, limit: usize) -> Self {
        Self { max_reasoning_tokens: Some(limit), ..self }
    }

    /// Says that the answer's text has a grammar of its own, which is then passed to [`constraint`](Self::constraint).
    #[must_use]
    pub fn content_grammar(self) -> Self {
        Self { has_content_grammar: true, ..self }
    }

    /// A parser for one sequence. Calls get other ids for each `sequence` number.
    pub fn parser(&self, sequence: usize) -> Parser {
        Parser::new(self.clone(), sequence)
    }

    /// Whether `token` is an end token or one of the format's markers. The parser takes any other as its text.
    pub fn is_marker(&self, token: TokenId) -> bool {
        self.format.markers.contains(&token) || self.end_tokens.contains(&token)
    }

    /// The grammar of the reply, or `None` if there is nothing for one to enforce.
    ///
    /// It fails if a `strict` tool has a keyword that this format cannot enforce, or no arguments can meet a schema.
    pub fn grammar(&self) -> Result<Option<ReplyGrammar>> {
        let layout = &self.format.layout;
        let may_reason = layout.reasoning.is_some() && matches!(self.start, Start::Fresh | Start::InReasoning);
        let precedes_text = may_reason || (layout.has_channels() && self.start != Start::InText);
        let is_needed = self.calls().is_some()
            || (self.has_content_grammar && precedes_text)
            || (self.max_reasoning_tokens.is_some() && may_reason);
        is_needed.then(|| grammar::write(self)).transpose()
    }

    /// A call of each tool that may be called, with made-up values, in a few thousand tokens at most. The grammar
    /// leaves the order of arguments open, and so forces few of their names. A drafter can guess them from this.
    pub fn outline(&self) -> Vec<TokenId> {
        let Some(calls) = self.calls() else { return Vec::new() };
        let tools = self.tools.iter().filter(|tool| self.choice.allows(tool));
        tools.flat_map(|tool| self.format.tokens_of(&outline::call(calls, tool))).take(MAX_OUTLINE_TOKENS).collect()
    }

    /// The constraint for one sequence: `reply`, which is the compiled [`grammar`](Self::grammar), with the limit on
    /// reasoning, and with `content` in the place of the answer's text.
    pub fn constraint(&self, reply: Box<dyn Constraint>, content: Option<Box<dyn Constraint>>) -> Box<dyn Constraint> {
        Box::new(Guide::new(self, reply, content))
    }

    /// The format's calls, if any are looked for.
    pub(super) fn calls(&self) -> Option<&Calls> {
        self.format.layout.calls.as_ref().filter(|_| self.choice != ToolChoice::None)
    }

    /// What a unit of the output is as text.
    pub(super) fn spell(&self, unit: Unit) -> String {
        match unit {
            Unit::Token(token) if self.format.vocabulary.is_special(token) || self.end_tokens.contains(&token) => {
                String::new()
            }
            unit => self.format.name_of(&[unit]),
        }
    }

    pub(super) fn call_id(&self, sequence: usize, index: usize) -> String {
        let letter = |place| char::from_digit((hash((self.prompt_hash, sequence, index, place)) % 36) as u32, 36);
        (0..ID_LENGTH).filter_map(letter).collect()
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
