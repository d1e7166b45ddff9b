//! The half of an engine that prepares requests. Any thread can use it, while another runs the model.

mod drafts;
mod grammars;
mod job;
mod keeper;
mod memory;
mod prediction;
mod prepared;
mod prompts;
mod receipt;
mod recipe;
mod replies;
mod truncation;
mod ways;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use decode_core::{Limits, Model, Prompt, Scope, Stopper, Stopwatch, TokenId};
use decode_text::format::{Format, Turn};
use serde_json::{Map, Value};

use self::drafts::Drafts;
use self::grammars::Grammars;
pub(crate) use self::job::Job;
use self::prediction::Prediction;
pub(crate) use self::prepared::Prepared;
use self::prompts::{Encoded, Prompts};
pub(crate) use self::receipt::Receipt;
use self::recipe::Recipe;
use self::replies::Rules;
use crate::error::Blame;
use crate::panics::contain;
use crate::plan::{Plan, Stopping, drop_unknown_bans};
use crate::reader::Reading;
use crate::{Encoder, Error, Key, Request, RequestId, Result};

/// Enough for a chat's usual answer, and soon over if the model loops.
const DEFAULT_MAX_NEW_TOKENS: usize = 512;

pub(crate) type AnyModel = Box<dyn Model + Send>;

pub(crate) struct Builder {
    pub(crate) prompts: Prompts,
    pub(crate) drafts: Drafts,
    pub(crate) limits: Limits,
    /// The most that one request may need.
    pub(crate) memory_limit: usize,
    grammars: Grammars,
    /// Found when the first chat comes.
    format: OnceLock<Format>,
    end_tokens: Vec<TokenId>,
    generation_config: Map<String, Value>,
    /// Numbers the scopes. Its keys are random, so no client can aim at another's number.
    scopes: RandomState,
    next_id: AtomicU64,
}

impl Builder {
    pub(crate) fn new(tokenizer: Arc<dyn Encoder>, end_tokens: &[TokenId], limits: Limits) -> Self {
        let memory_limit = memory::default_limit();
        Self {
            grammars: Grammars::new(tokenizer.clone()),
            prompts: Prompts::new(tokenizer, limits, memory_limit),
            format: OnceLock::new(),
            drafts: Drafts::new(limits.has_head),
            limits,
            memory_limit,
            end_tokens: end_tokens.to_vec(),
            generation_config: Map::new(),
            scopes: RandomState::new(),
            next_id: AtomicU64::new(0),
        }
    }

    pub(crate) fn set_generation_config(&mut self, mut config: Map<String, Value>) {
        drop_unknown_bans(&mut config, self.limits.vocab_size);
        self.generation_config = config;
    }

    pub(crate) fn tokenizer(&self) -> &Arc<dyn Encoder> {
        &self.prompts.tokenizer
    }

    /// Every request so far has a lower id than this.
    pub(crate) fn next_id(&self) -> RequestId {
        RequestId(self.next_id.load(Ordering::SeqCst))
    }

    pub(crate) fn render(&self, request: &Request) -> Result<String> {
        contain(|| self.prompts.render(&self.plan(request.clone())?.prompt))
    }

    pub(crate) fn prompt_tokens(&self, request: &Request) -> Result<Vec<TokenId>> {
        contain(|| Ok(self.prompts.encode(&self.plan(request.clone())?.prompt)?.tokens))
    }

    pub(crate) fn prepare(&self, request: Request) -> Result<Prepared> {
        let (id, clock) = (RequestId(self.next_id.fetch_add(1, Ordering::SeqCst)), Stopwatch::start());
        contain(|| self.prepare_plan(id, clock, &self.plan(request)?))
    }

    fn plan(&self, request: Request) -> Result<Plan> {
        Plan::new(request, &self.generation_config)
    }

    fn prepare_plan(&self, id: RequestId, clock: Stopwatch, plan: &Plan) -> Result<Prepared> {
        let Encoded { mut tokens, branches, ends, dropped_messages } = self.prompts.encode(&plan.prompt)?;
        let prompt_tokens = tokens.len();
        let scope = plan.scope.as_ref().map(|name| Scope::new(self.scopes.hash_one(name))).unwrap_or_default();
        let mut drafts = self.drafts.in_scope(plan.scope.as_deref(), scope);
        drafts.prediction = plan.prediction.as_deref().map(|text| self.prediction(text)).transpose()?;

        let mut stopper = self.stopper(&plan.stopping, prompt_tokens, ends)?;
        let processors = plan.processors.stages(stopper.end_token_ids(), self.limits)?;
        let grammar =
            plan.grammar.as_ref().map(|grammar| self.grammars.get(grammar, &tokens, &self.end_tokens)).transpose()?;
        let (turn, grammar) = self.reply(plan, grammar, &tokens, stopper.end_token_ids())?;
        if drafts.prediction.is_none() {
            let outline = turn.as_ref().map(Turn::outline).filter(|tokens| !tokens.is_empty());
            drafts.prediction = outline.map(|tokens| Arc::new(Prediction::new(tokens, &**self.tokenizer())));
        }
        let way = self.way(&plan.method, processors, &stopper, &drafts)?;
        let ignored_keywords = grammar.as_ref().and_then(Rules::ignored_keywords);
        let mut receipt = Receipt::new(plan, dropped_messages, ignored_keywords, drafts.keeper(&plan.method, &tokens));

        // Healing chooses from the row before the last token, so there must be a token before it.
        let unhealed = if plan.heals && prompt_tokens > 1 { tokens.pop() } else { None };
        if let Some(last) = unhealed {
            stopper = stopper.healed_from(self.tokenizer().bytes(last).len());
        }
        receipt.reading = turn.map(|turn| Reading {
            turn,
            tokenizer: self.tokenizer().clone(),
            shows_special_tokens: !plan.stopping.skips_special_tokens,
            unhealed_bytes: unhealed.map(|last| self.tokenizer().bytes(last).len()),
        });
        let unhealed = unhealed.map(|last| (last, self.tokenizer().clone() as _));
        let (logprobs, max_time) = (plan.logprobs, plan.stopping.max_time);
        let recipe = Recipe { way, stopper, grammar, logprobs, unhealed, max_time, clock };

        let idle_bytes = memory::at_rest(&recipe, plan.bytes, prompt_tokens);
        let bytes = memory::at_work(&recipe, prompt_tokens, plan.scores_prompt, self.limits).saturating_add(idle_bytes);
        if bytes > self.memory_limit {
            return Err(Error::TooLarge { bytes, limit: self.memory_limit });
        }
        // A repeat of the prompt needs the row of its last token, and so must resume before it.
        let last = tokens.len() - 1;
        let anchors = branches.into_iter().map(|count| count.min(last));
        let prompt = Prompt::new(tokens)
            .anchors(anchors)
            .scope(scope)
            .logprobs(plan.scores_prompt)
            .top_logprobs(plan.logprobs.top);
        Ok(Prepared { id, prompt, recipe, receipt, bytes, idle_bytes, prompt_tokens })
    }

    fn prediction(&self, text: &str) -> Result<Arc<Prediction>> {
        self.prompts.check_length(Key::Prediction, text)?;
        // As the model would write it, with no token added and none that is special.
        let tokens = self.tokenizer().tokenize(text).map_or_else(|| self.tokenizer().encode_bare(text), Ok);
        Ok(Arc::new(Prediction::new(tokens.blame(Key::Prediction)?, &**self.tokenizer())))
    }

    fn stopper(&self, stopping: &Stopping, prompt_len: usize, more_ends: Vec<TokenId>) -> Result<Stopper> {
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
        let end_tokens = stopping.end_tokens.clone().unwrap_or_else(|| [self.end_tokens.clone(), more_ends].concat());
        self.limits.check_tokens(&end_tokens).blame(Key::EosTokenId)?;
        let stopper = Stopper::new(max_new_tokens)
            .end_tokens(end_tokens)
            .text(self.tokenizer().clone())
            .skip_special_tokens(stopping.skips_special_tokens);
        stopper.stop_strings(&stopping.strings).blame(Key::Stop)
    }
}
