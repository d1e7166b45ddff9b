//! Fits a request's tools and its own grammar to the way in which the model writes a reply.

use decode_core::{Constraint, TokenId};
use decode_grammar::{Compiler, Grammar, NamedSchema};
use decode_text::format::{Format, ReplyGrammar, ToolChoice, Turn, ValueSchema};

use super::Builder;
use super::grammars::RequestGrammar;
use crate::plan::{GrammarPlan, GrammarSource, Method, Plan, PromptSource};
use crate::{Error, Key, Result};

/// How much of the text that a grammar forces is searched for markers.
const FORCED_TOKENS_SEARCHED: usize = 1024;

/// What a request's sequences have to keep to.
pub(super) struct Rules {
    /// Of all that the model writes.
    whole: RequestGrammar,
    /// The request's own, where that is of the content alone.
    content: Option<RequestGrammar>,
    /// What joins the two, and limits the reasoning.
    turn: Option<Turn>,
}

impl Rules {
    fn alone(whole: RequestGrammar) -> Self {
        Self { whole, content: None, turn: None }
    }

    /// The rules at their start, for one sequence or one search.
    pub(super) fn constraint(&self) -> Box<dyn Constraint> {
        match &self.turn {
            Some(turn) => {
                turn.constraint(self.whole.constraint(), self.content.as_ref().map(RequestGrammar::constraint))
            }
            None => self.whole.constraint(),
        }
    }

    /// The keywords that are not enforced. They are listed if any are, or the request's own schema is lenient.
    pub(super) fn ignored_keywords(&self) -> Option<Vec<String>> {
        let lists =
            [&self.whole].into_iter().chain(&self.content).filter_map(|grammar| grammar.ignored_keywords.clone());
        lists.reduce(|all, more| once_each(all.into_iter().chain(more)))
    }
}

impl Builder {
    /// For a chat, how its reply is read. With that, what the sequences have to keep to.
    pub(super) fn reply(
        &self,
        plan: &Plan,
        own: Option<RequestGrammar>,
        prompt: &[TokenId],
        end_tokens: &[TokenId],
    ) -> Result<(Option<Turn>, Option<Rules>)> {
        let is_chat = match &plan.prompt {
            PromptSource::Chat { .. } => true,
            PromptSource::Text { chat: Some(_), .. } => self.tokenizer().has_chat_template(),
            _ => false,
        };
        if !is_chat {
            return Ok((None, own.map(Rules::alone)));
        }
        let (keys, format) = (&plan.reply, self.format.get_or_init(|| Format::find(self.tokenizer().clone())));
        let mut turn = format.turn(prompt, end_tokens).parallel_tool_calls(keys.has_parallel_calls);
        if let Some(text) = &keys.continued {
            turn = turn.continuing(text);
        }
        if matches!(plan.method, Method::Choices(_)) {
            return Ok((Some(turn.text_only()), None));
        }
        if let Some(limit) = keys.max_reasoning_tokens {
            turn = turn.max_reasoning_tokens(limit);
        }
        let with_tools =
            |turn: &Turn| turn.clone().tools(&keys.tools, keys.choice.clone().unwrap_or_default()).map_err(blame);

        if let Some(own) = own.as_ref().filter(|own| self.holds_alone(plan, own, format)).cloned() {
            let reading = with_tools(&turn)?;
            let turn = keys.max_reasoning_tokens.is_some().then_some(turn);
            return Ok((Some(reading), Some(Rules { turn, ..Rules::alone(own) })));
        }
        if own.is_some() {
            turn = turn.content_grammar();
        }
        // Unless `tool_choice` asks for them, a grammar of the request's own leaves no room for calls.
        let reading = with_tools(&turn)?;
        let turn = if own.is_some() && keys.choice.is_none() { turn } else { reading.clone() };
        let rules = match turn.grammar().map_err(blame)? {
            Some(grammar) => {
                let plan = GrammarPlan { source: GrammarSource::Reply(grammar), after: None, continues_turn: false };
                Some(Rules { whole: self.grammars.get(&plan, prompt, end_tokens)?, content: own, turn: Some(turn) })
            }
            None => own.map(Rules::alone),
        };
        Ok((Some(reading), rules))
    }

    /// Whether the request's own grammar is one of all that the model writes, and not of the content.
    fn holds_alone(&self, plan: &Plan, own: &RequestGrammar, format: &Format) -> bool {
        let (Some(grammar), keys) = (&plan.grammar, &plan.reply) else { return false };
        match (&grammar.source, &keys.choice) {
            _ if grammar.after.is_some() => true,
            (GrammarSource::Regex(source) | GrammarSource::Lark(source), None | Some(ToolChoice::None)) => {
                (keys.choice.is_none() && !keys.tools.is_empty())
                    || format.is_marked(&source.replace('\\', ""))
                    || (format.has_reasoning() && format.is_marked(&self.tokenizer().decode(&forced_start(own), false)))
            }
            _ => false,
        }
    }
}

/// The tokens that every text of `grammar` begins with. A failure is left for decoding to meet.
fn forced_start(grammar: &RequestGrammar) -> Vec<TokenId> {
    let (mut constraint, mut tokens) = (grammar.constraint(), Vec::new());
    loop {
        let known = tokens.len();
        let has_failed = constraint.forced(&mut tokens).is_err();
        if has_failed || tokens.len() == known || tokens.len() >= FORCED_TOKENS_SEARCHED {
            return tokens;
        }
        if tokens[known..].iter().try_for_each(|&token| constraint.advance(token)).is_err() {
            return tokens;
        }
    }
}

/// The compiled grammar, and the keywords that it does not enforce, if there are any.
pub(super) fn compile(compiler: &Compiler, grammar: &ReplyGrammar) -> Result<(Grammar, Option<Vec<String>>)> {
    let schemas: Vec<_> = grammar.schemas.iter().map(named).collect();
    let (compiled, dropped) = compiler.lark_with_schemas(&grammar.lark, &schemas).map_err(|error| match error {
        decode_grammar::Error::NamedSchema { name, cause } => {
            let value = grammar.schemas.iter().find(|value| value.name == name);
            Error::bad_value(value.map_or(Key::Tools.into(), |value| format!("tools[{}]", value.tool)), cause)
        }
        error => Error::bad_value(Key::Tools, format!("no grammar can be made of their calls: {error}")),
    })?;
    let dropped = once_each(grammar.dropped_keywords.iter().cloned().chain(dropped.into_iter().flatten()));
    Ok((compiled, (!dropped.is_empty()).then_some(dropped)))
}

fn named(value: &ValueSchema) -> NamedSchema<'_> {
    let schema = NamedSchema::new(&value.name, &value.schema).lenient(!value.is_strict);
    value.unquoted.iter().fold(schema, |schema, (until, then)| schema.unquoted(until, then))
}

fn once_each(words: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    words.filter(|word| seen.insert(word.clone())).collect()
}

/// A format's error names the place in the request that it is about.
fn blame(error: decode_text::Error) -> Error {
    match error {
        decode_text::Error::BadChat { place, problem } => match Key::named(&place) {
            Some(key) => Error::conflict(key, problem),
            None => Error::bad_value(place, format!("it {problem}")),
        },
        error => Error::bad_value(Key::Tools, error),
    }
}
