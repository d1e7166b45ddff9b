//! Turns a plan into a prompt and a strategy, from the parts that all requests share.

mod drafts;
mod grammars;
mod job;
mod prompts;
mod receipt;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use decode_beam::{BeamOptions, BeamSearch, Choices};
use decode_checkpoint::Encoder;
use decode_core::{Healing, Limits, Model, Plain, Prompt, Scope, SideBySide, Stopper, TokenId};
use token_data::{Chain, Processors, Stage, Warpers};

use self::drafts::Drafts;
use self::grammars::{Grammars, RequestGrammar};
pub(crate) use self::job::Job;
use self::job::NanWatch;
use self::prompts::Prompts;
pub(crate) use self::receipt::Receipt;
use crate::error::Blame;
use crate::plan::{Beams, Method, Plan, Sampling, Speculation, Stopping};
use crate::{Error, Result};

/// Enough for a chat's usual answer, and soon over if the model loops.
const DEFAULT_MAX_NEW_TOKENS: usize = 512;

pub(crate) type AnyModel = Box<dyn Model + Send>;

pub(crate) struct Builder {
    pub(crate) prompts: Prompts,
    pub(crate) drafts: Drafts,
    grammars: Grammars,
    end_tokens: Vec<TokenId>,
    limits: Limits,
    /// Numbers the scopes. Its keys are random, so no client can aim at another's number.
    scopes: RandomState,
}

/// What every way of decoding is built from.
struct Parts<'a> {
    plan: &'a Plan,
    stopper: Stopper,
    processors: Vec<Stage>,
    grammar: Option<RequestGrammar>,
}

impl Builder {
    pub(crate) fn new(tokenizer: Arc<dyn Encoder>, end_tokens: &[TokenId], limits: Limits) -> Self {
        Self {
            grammars: Grammars::new(tokenizer.clone()),
            prompts: Prompts::new(tokenizer, limits),
            drafts: Drafts::new(),
            end_tokens: end_tokens.to_vec(),
            limits,
            scopes: RandomState::new(),
        }
    }

    pub(crate) fn tokenizer(&self) -> &Arc<dyn Encoder> {
        &self.prompts.tokenizer
    }

    pub(crate) fn build(&mut self, plan: Plan) -> Result<(Prompt, Box<dyn Job>, Receipt)> {
        let mut tokens = self.prompts.encode(&plan.prompt)?;
        let mut stopper = self.stopper(&plan.stopping, tokens.len())?;
        // Healing chooses from the row before the last token, so there must be a token before it.
        let heals = plan.heals && tokens.len() > 1;
        let unhealed = if heals { tokens.pop() } else { None };
        if let Some(last) = unhealed {
            stopper = stopper.healed_from(self.tokenizer().bytes(last).len());
        }
        let processors = plan.processors.stages(stopper.end_token_ids(), self.limits)?;
        let grammar = plan.grammar.as_ref().map(|grammar| self.grammars.get(grammar)).transpose()?;
        let receipt = Receipt::new(&plan, grammar.as_ref().and_then(|grammar| grammar.ignored_keywords.clone()));

        let scope = plan.scope.as_ref().map(|name| Scope::new(self.scopes.hash_one(name))).unwrap_or_default();
        let parts = Parts { plan: &plan, stopper, processors, grammar };
        let mut job = match &plan.method {
            Method::Sequences(sampling, speculation) => self.sequences(sampling, *speculation, scope, parts)?,
            Method::Beams(beams) => self.search(beams, parts)?,
            Method::Choices(choices) => self.choices(choices, parts)?,
        };
        if let Some(last) = unhealed {
            job = Box::new(Healing::new(last, &**self.tokenizer(), job));
        }
        let prompt = Prompt::new(tokens).scope(scope).logprobs(plan.scores_prompt);
        Ok((prompt, Box::new(NanWatch(job)), receipt))
    }

    fn stopper(&self, stopping: &Stopping, prompt_len: usize) -> Result<Stopper> {
        let max_new_tokens = match (stopping.max_new_tokens, stopping.max_length) {
            (Some(count), _) => count,
            (None, Some(length)) if length > prompt_len => length - prompt_len,
            (None, Some(length)) => {
                let problem =
                    format!("it is {length}, and the prompt alone has {prompt_len} tokens; set max_new_tokens");
                return Err(Error::bad_value("generation_config.max_length", problem));
            }
            (None, None) => DEFAULT_MAX_NEW_TOKENS,
        };
        let end_tokens = stopping.end_tokens.as_ref().unwrap_or(&self.end_tokens);
        self.limits.check_tokens(end_tokens).blame("eos_token_id")?;
        let mut stopper = Stopper::new(max_new_tokens)
            .end_tokens(end_tokens.iter().copied())
            .text(self.tokenizer().clone())
            .skip_special_tokens(stopping.skips_special_tokens);
        if let Some(limit) = stopping.max_time {
            stopper = stopper.max_time(limit);
        }
        stopper.stop_strings(&stopping.strings).blame("stop")
    }

    fn sequences(
        &self,
        sampling: &Sampling,
        speculation: Speculation,
        scope: Scope,
        parts: Parts<'_>,
    ) -> Result<Box<dyn Job>> {
        let Parts { plan, stopper, processors: mut stages, grammar } = parts;
        let chain = match &sampling.stages {
            None => Chain::greedy(stages),
            Some(own) => {
                for (index, stage) in own.iter().enumerate() {
                    stage.check_vocab_size(self.limits.vocab_size).blame(&format!("chain[{index}]"))?;
                }
                stages.extend(own.iter().cloned());
                Chain::new(stages)
            }
        };
        let chain = chain.blame("chain")?;

        let drafts = self.drafts.in_scope(plan.scope.as_deref(), scope);
        let mut jobs = Vec::new();
        for index in 0..sampling.count {
            let seed = sampling.seed.wrapping_add(index as u64);
            let mut plain = Plain::new(chain.clone().seed(seed), stopper.clone()).logprobs(plan.logprobs);
            if let Some(grammar) = &grammar {
                plain = plain.constraint(grammar.constraint());
            }
            jobs.push(drafts.speculate(plain, speculation, &chain, seed)?);
        }
        Ok(if jobs.len() == 1 { jobs.remove(0) } else { Box::new(SideBySide::new(jobs)) })
    }

    fn search(&self, beams: &Beams, parts: Parts<'_>) -> Result<Box<dyn Job>> {
        let end_token_count = parts.stopper.end_token_ids().len();
        let options = self.require_words(beams.options.clone(), &beams.words)?;
        let search = BeamSearch::new(options, parts.stopper).map_err(|error| Beams::blame(error, "force_words"))?;
        let mut search = search.logprobs(parts.plan.logprobs);
        if !parts.processors.is_empty() {
            search = search.processor(Processors::new(parts.processors).map_err(decode_core::Error::from)?);
        }
        if !beams.cuts.is_empty() {
            search = search.warper(Warpers::for_beams(beams.cuts.clone(), end_token_count).blame("do_sample")?);
        }
        if let Some(grammar) = &parts.grammar {
            search = search.constraint(grammar.constraint());
        }
        Ok(Box::new(search))
    }

    fn require_words(&self, mut options: BeamOptions, phrases: &[Vec<String>]) -> Result<BeamOptions> {
        let bytes = phrases.iter().flatten().map(String::len).sum();
        self.prompts.check_bytes(bytes).blame("force_words")?;
        for words in phrases {
            let mut alternatives = Vec::new();
            for word in words {
                if word.is_empty() {
                    return Err(Error::bad_value("force_words", "a phrase is empty; remove it"));
                }
                self.prompts.check_length("force_words", word)?;
                // In running text a word follows a space, and has other tokens then.
                let spaced = (!word.starts_with(char::is_whitespace)).then(|| format!(" {word}"));
                for text in spaced.iter().chain([word]) {
                    let tokens = self.tokenizer().tokenize(text);
                    alternatives.push(tokens.ok_or_else(|| format!("no tokens spell {text:?}")).blame("force_words")?);
                }
            }
            options = options.require_any(alternatives);
        }
        Ok(options)
    }

    fn choices(&mut self, texts: &[String], parts: Parts<'_>) -> Result<Box<dyn Job>> {
        let mut choices = Vec::new();
        for (index, text) in texts.iter().enumerate() {
            let key = format!("choices[{index}]");
            self.prompts.check_length(&key, text)?;
            choices.push(self.grammars.compiler()?.literal_tokens(text).blame(&key)?);
        }
        Ok(Box::new(Choices::new(choices, parts.stopper).blame("choices")?.logprobs(parts.plan.logprobs)))
    }
}
