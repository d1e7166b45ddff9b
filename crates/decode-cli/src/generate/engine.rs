//! Turns a request into a prompt and a strategy, from the parts that all requests share.

use std::cell::OnceCell;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use decode_beam::{BeamOptions, BeamSearch};
use decode_checkpoint::Message;
use decode_core::{Drafter, Limits, Model, Plain, Stopper, Strategy, TokenId};
use decode_grammar::{Compiler, Grammar};
use ngram_cache::DraftCache;
use serde_json::Value;
use spec_sampler::{Both, DraftModel, DraftSizer, RejectionSampling, Speculative};
use token_data::{Chain, Processors, Stage};

use super::options::Options;
use super::request::{Method, Request};
use super::values::{DraftKind, Phrase, VerifyRule};
use crate::backend::Encoder;

const DEFAULT_MAX_NEW_TOKENS: usize = 512;

/// A strategy that may have something to show before it commits any text.
pub(super) trait Job: Strategy {
    fn progress(&self) -> Option<String> {
        None
    }
}

impl Job for Plain {}
impl<D: Drafter> Job for Speculative<D> {}
impl<M: Model> Job for RejectionSampling<M> {}

impl Job for BeamSearch {
    fn progress(&self) -> Option<String> {
        Some(format!("step {}: {}", self.steps(), self.leader().unwrap_or_default().text))
    }
}

pub(super) struct Engine {
    encoder: Arc<dyn Encoder>,
    end_tokens: Vec<TokenId>,
    limits: Limits,
    ngrams: DraftCache,
    draft_model: Option<DraftModel<Box<dyn Model>>>,
    /// For n-gram drafts, and for the draft model's alone, which deserve different trust.
    sizers: [DraftSizer; 2],
    /// Made when the first grammar comes, as that takes a while.
    compiler: OnceCell<Compiler>,
    longest_token: usize,
}

impl Engine {
    pub(super) fn new(
        encoder: Arc<dyn Encoder>,
        end_tokens: Vec<TokenId>,
        limits: Limits,
        ngrams: DraftCache,
        draft_model: Option<DraftModel<Box<dyn Model>>>,
    ) -> Self {
        let longest_token = (0..encoder.vocab_size() as TokenId).map(|id| encoder.bytes(id).len()).max().unwrap_or(1);
        let (sizers, compiler) = Default::default();
        Self { encoder, end_tokens, limits, ngrams, draft_model, sizers, compiler, longest_token }
    }

    pub(super) fn prompt(&self, options: &Options) -> Result<Vec<TokenId>> {
        if let Some(ids) = &options.prompt_ids {
            return Ok(ids.0.clone());
        }
        let turns =
            options.messages.iter().flat_map(|turns| &turns.0).map(|turn| Message::new(&turn.role, &turn.content));
        let messages: Vec<_> = turns.chain(options.prompt.iter().map(|text| Message::new("user", text))).collect();
        self.check_length("the prompt", messages.iter().map(|message| message.content().len()).sum())?;
        match &options.prompt {
            Some(text) if !options.chat.unwrap_or(self.encoder.has_chat_template()) => self.encoder.encode(text),
            _ => self.encoder.encode_chat(&messages),
        }
    }

    pub(super) fn job(&self, request: &Request) -> Result<Box<dyn Job>> {
        let options = &request.options;
        let end_tokens = options.eos_token_id.as_ref().map_or(&self.end_tokens, |ids| &ids.0);
        self.limits.check_tokens(end_tokens).context("eos_token_id")?;
        let stopper = Stopper::new(options.max_new_tokens.unwrap_or(DEFAULT_MAX_NEW_TOKENS))
            .end_tokens(end_tokens.iter().copied())
            .text(self.encoder.clone())
            .stop_strings(&options.stop)?;
        let stopper = request.max_time.into_iter().fold(stopper, Stopper::max_time);
        let (mut processors, grammar) = (self.processors(options, end_tokens)?, self.grammar(options)?);
        match &request.method {
            Method::Beams(beams) => {
                let mut search = BeamSearch::new(self.require_phrases(beams.clone(), options)?, stopper)?;
                if !processors.is_empty() {
                    search = search.processor(Processors::new(processors)?);
                }
                Ok(Box::new(grammar.into_iter().fold(search, BeamSearch::constraint)))
            }
            Method::Chain { stages, draft_size } => {
                processors.extend(stages.iter().flatten().cloned());
                let chain = if stages.is_some() { Chain::new(processors) } else { Chain::greedy(processors) }?;
                let plain = Plain::new(chain.clone().seed(request.seed), stopper);
                self.speculate(grammar.into_iter().fold(plain, Plain::constraint), chain, *draft_size, request)
            }
        }
    }

    fn speculate(&self, plain: Plain, chain: Chain, size: Option<usize>, request: &Request) -> Result<Box<dyn Job>> {
        let options = &request.options;
        let model = self.draft_model.as_ref().map(DraftModel::drafter);
        if options.verify == Some(VerifyRule::Rejection) {
            let model = model.context("verify: rejection needs chains sampled from a model; pass --draft-model")?;
            let strategy = RejectionSampling::new(plain, model, chain, request.seed);
            return Ok(Box::new(size.into_iter().fold(strategy, RejectionSampling::length)));
        }
        let (drafter, sizer): (Box<dyn Drafter>, _) = match (options.draft.unwrap_or(DraftKind::Ngram), model) {
            (DraftKind::None, _) => return Ok(Box::new(plain)),
            (DraftKind::Ngram, None) => (Box::new(self.ngrams.drafter()), &self.sizers[0]),
            (DraftKind::Ngram, Some(model)) => (Box::new(Both::new(self.ngrams.drafter(), model)), &self.sizers[0]),
            (DraftKind::Model, Some(model)) => (Box::new(model), &self.sizers[1]),
            (DraftKind::Model, None) => bail!("draft: model needs a model to draft with; pass --draft-model"),
        };
        let strategy =
            Speculative::new(plain, drafter).sizer(size.map_or_else(|| Ok(sizer.clone()), DraftSizer::fixed)?);
        Ok(Box::new(options.draft_branching.into_iter().fold(strategy, Speculative::branching)))
    }

    /// The stages that edit a row from the history, in transformers' order.
    fn processors(&self, options: &Options, end_tokens: &[TokenId]) -> Result<Vec<Stage>> {
        let bad_words = options.bad_words_ids.as_ref().map(|words| &words.0).filter(|words| !words.is_empty());
        bad_words.into_iter().flatten().try_for_each(|word| self.limits.check_tokens(word)).context("bad_words_ids")?;
        let stages = [
            options.repetition_penalty.filter(|&r| r != 1.0).map(|r| Stage::repetition_penalty(r as f32)),
            options.no_repeat_ngram_size.filter(|&n| n > 0).map(Stage::no_repeat_ngram),
            bad_words.map(|words| Stage::bad_words(words.iter().cloned(), end_tokens.iter().copied())),
            options.min_new_tokens.filter(|&n| n > 0).map(|n| Stage::min_new_tokens(n, end_tokens.iter().copied())),
        ];
        Ok(stages.into_iter().flatten().collect())
    }

    fn require_phrases(&self, mut beams: BeamOptions, options: &Options) -> Result<BeamOptions> {
        for phrase in options.force_words_ids.iter().flat_map(|list| &list.0) {
            beams = match phrase {
                Phrase::One(tokens) => beams.require(tokens),
                Phrase::Any(alternatives) => beams.require_any(alternatives),
            };
        }
        for words in options.force_words.iter().flat_map(|list| &list.0) {
            let mut alternatives = Vec::new();
            for word in words.as_slice() {
                ensure!(!word.is_empty(), "force_words has an empty phrase; remove it");
                self.check_length("a phrase of force_words", word.len())?;
                // In running text a word follows a space, and has other tokens then.
                let spaced = (!word.starts_with(char::is_whitespace)).then(|| format!(" {word}"));
                for text in spaced.iter().chain([word]) {
                    let tokens = self.encoder.tokenize(text);
                    alternatives.push(tokens.ok_or_else(|| anyhow!("force_words: no tokens spell {text:?}"))?);
                }
            }
            beams = beams.require_any(alternatives);
        }
        Ok(beams)
    }

    fn grammar(&self, options: &Options) -> Result<Option<Grammar>> {
        let grammar = match (&options.json_schema, &options.regex, &options.lark) {
            (Some(Value::String(schema)), ..) => self.compiler()?.json_schema(schema),
            (Some(schema), ..) => self.compiler()?.json_schema(&schema.to_string()),
            (_, Some(pattern), _) => self.compiler()?.regex(pattern),
            (.., Some(grammar)) => self.compiler()?.lark(grammar),
            _ => return Ok(None),
        };
        Ok(Some(grammar?))
    }

    fn compiler(&self) -> Result<&Compiler> {
        if let Some(compiler) = self.compiler.get() {
            return Ok(compiler);
        }
        let compiler = Compiler::new(self.encoder.clone())?;
        Ok(self.compiler.get_or_init(|| compiler))
    }

    /// Refuses, without the wait for the tokenizer, a text that no split could fit in the context.
    fn check_length(&self, what: &str, bytes: usize) -> Result<()> {
        let (least, context) = (bytes / self.longest_token.max(1), self.limits.context);
        ensure!(
            least <= context,
            "{what} has {bytes} bytes, too long for the model's context of {context} tokens; shorten it"
        );
        Ok(())
    }
}
