//! The sources of guesses that an engine's requests share.

use std::sync::Arc;

use decode_core::{Drafter, Plain, Scope, TokenId};
use ngram_cache::{CacheOptions, DraftCache};
use spec_sampler::{Both, DraftHead, DraftModel, DraftSizer, RejectionSampling, Speculative};
use token_data::Chain;

use super::keeper::Keeper;
use super::prediction::{Prediction, PredictionDrafter};
use super::{AnyModel, Job};
use crate::error::Blame;
use crate::plan::{Method, Speculation};
use crate::request::types::DraftKind;
use crate::{Error, Key, Result};

/// The text that the default cache holds. It is small, so that memory stays level over any number of requests.
const DEFAULT_CACHE_BYTES: usize = 2 << 20;

type AnyDrafter = Box<dyn Drafter + Send>;

#[derive(Clone)]
pub(crate) struct Drafts {
    pub(crate) cache: DraftCache,
    pub(crate) model: Option<DraftModel<AnyModel>>,
    /// In one request's copy, its prediction, or else an outline of its tools' calls.
    pub(super) prediction: Option<Arc<Prediction>>,
    has_head: bool,
    for_recycle: Learned,
    for_ngram: Learned,
    for_model: Learned,
    for_head: Learned,
    for_prediction: Learned,
}

/// How far to trust a drafter's scores, and the head's beside them. Each kind of draft has its own.
#[derive(Clone, Default)]
struct Learned {
    sizer: DraftSizer,
    head: DraftHead,
}

impl Drafts {
    pub(super) fn new(has_head: bool) -> Self {
        let options = CacheOptions::default().max_bytes(DEFAULT_CACHE_BYTES);
        Self {
            cache: DraftCache::new(options).expect("the default size is within the cache's limits"),
            model: None,
            prediction: None,
            has_head,
            for_recycle: Learned::default(),
            for_ngram: Learned::default(),
            for_model: Learned::default(),
            for_head: Learned::default(),
            for_prediction: Learned::default(),
        }
    }

    /// The same sources as a request sees them. `scope` is the number of the scope called `name`.
    pub(super) fn in_scope(&self, name: Option<&str>, scope: Scope) -> Self {
        let mut drafts = self.clone();
        if let Some(name) = name {
            drafts.cache = self.cache.named_scope(name);
            drafts.model = self.model.as_ref().map(|model| model.scope(scope));
        }
        drafts
    }

    /// Refuses speculation that needs a draft model or a head, if there is none.
    pub(super) fn check(&self, how: Speculation) -> Result<()> {
        match how {
            Speculation::Match { draft: DraftKind::Model, .. } => self.model(Key::Draft).map(drop),
            Speculation::Match { draft: DraftKind::Head, .. } if !self.has_head => Err(Error::NoHead),
            Speculation::Match { .. } => Ok(()),
            Speculation::Rejection { .. } => self.model(Key::Verify).map(drop),
        }
    }

    /// What adds a request's text to the cache, unless its drafters add it all. Of a ranking, only the best is added.
    pub(super) fn keeper(&self, method: &Method, prompt: &[TokenId]) -> Option<Keeper> {
        let sequences = match method {
            Method::Sequences(
                sampling,
                how @ Speculation::Match { draft: DraftKind::Recycle | DraftKind::Ngram, .. },
            ) => how.drafted(sampling.count)..sampling.count,
            Method::Sequences(sampling, _) => 0..sampling.count,
            Method::Beams(_) | Method::Choices(_) => 0..1,
        };
        (!sequences.is_empty()).then(|| Keeper { cache: self.cache.clone(), prompt: prompt.to_vec(), sequences })
    }

    /// Speeds up `plain`, whose sampler is `chain` with this `seed`.
    pub(super) fn speculate(&self, plain: Plain, how: Speculation, chain: &Chain, seed: u64) -> Result<Box<dyn Job>> {
        match how {
            Speculation::Match { draft, size, branching } => self.by_matching(plain, draft, size, branching),
            Speculation::Rejection { size } => {
                let drafter = self.model(Key::Verify)?.drafter();
                let mut strategy = RejectionSampling::new(plain, drafter, chain.clone(), seed);
                if let Some(size) = size {
                    strategy = strategy.length(size);
                }
                Ok(Box::new(strategy))
            }
        }
    }

    fn by_matching(
        &self,
        plain: Plain,
        draft: DraftKind,
        size: Option<usize>,
        branching: Option<usize>,
    ) -> Result<Box<dyn Job>> {
        let (mut drafter, mut learned): (AnyDrafter, _) = match draft {
            DraftKind::None => return Ok(Box::new(plain)),
            DraftKind::Recycle => (self.with_model(self.cache.recycler()), &self.for_recycle),
            DraftKind::Ngram => (self.with_model(self.cache.drafter()), &self.for_ngram),
            DraftKind::Model => (Box::new(self.model(Key::Draft)?.drafter()), &self.for_model),
            DraftKind::Head => (Box::new(()), &self.for_head),
        };
        if let Some(prediction) = &self.prediction {
            drafter = Box::new(Both::new(PredictionDrafter::new(prediction.clone()), drafter));
            learned = &self.for_prediction;
        }
        let sizer = match size {
            Some(size) => DraftSizer::fixed(size).blame(Key::DraftSize)?,
            None => learned.sizer.clone(),
        };
        let mut strategy = Speculative::new(plain, drafter).sizer(sizer);
        if matches!(draft, DraftKind::Recycle | DraftKind::Head) {
            strategy = strategy.head(learned.head.clone());
        }
        if let Some(branching) = branching {
            strategy = strategy.branching(branching);
        }
        Ok(Box::new(strategy))
    }

    /// Joins the draft model's guesses, if there is one, to those of `drafter`.
    fn with_model(&self, drafter: impl Drafter + Send + 'static) -> AnyDrafter {
        match &self.model {
            Some(model) => Box::new(Both::new(drafter, model.drafter())),
            None => Box::new(drafter),
        }
    }

    fn model(&self, key: Key) -> Result<&DraftModel<AnyModel>> {
        self.model.as_ref().ok_or(Error::NoDraftModel { key })
    }
}
