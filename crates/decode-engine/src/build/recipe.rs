//! All that a request's strategy is made of. It stays small until the request starts, however many sequences there are.

use std::sync::Arc;
use std::time::Duration;

use decode_beam::{BeamOptions, BeamSearch, Choices};
use decode_core::{Healing, Logprobs, Plain, SideBySide, Stopper, Stopwatch, TokenId, Vocabulary};
use token_data::{Chain, Processors, Warpers};

use super::drafts::Drafts;
use super::job::{Job, Watched};
use super::replies::Rules;
use crate::error::Blame;
use crate::plan::{Beams, Speculation};
use crate::{Key, Result};

pub(crate) struct Recipe {
    pub(super) way: Way,
    pub(super) stopper: Stopper,
    pub(super) grammar: Option<Rules>,
    pub(super) logprobs: Logprobs,
    /// The prompt's last token, if it is to be healed.
    pub(super) unhealed: Option<(TokenId, Arc<dyn Vocabulary>)>,
    pub(super) max_time: Option<Duration>,
    /// Runs from when the request was submitted.
    pub(super) clock: Stopwatch,
}

pub(super) enum Way {
    Samples(Box<Samples>),
    Search(Box<Search>),
    Choices(Vec<Vec<TokenId>>),
}

/// Sequences that each grow by themselves. Greedy decoding has one.
pub(super) struct Samples {
    pub(super) chain: Chain,
    pub(super) count: usize,
    pub(super) seed: u64,
    pub(super) speculation: Speculation,
    pub(super) drafts: Drafts,
}

pub(super) struct Search {
    pub(super) options: BeamOptions,
    /// The most beams that are alive at once.
    pub(super) width: usize,
    pub(super) results: usize,
    pub(super) processors: Option<Processors>,
    pub(super) warpers: Option<Warpers>,
}

impl Recipe {
    pub(crate) fn build(self) -> Result<Box<dyn Job>> {
        let Self { way, mut stopper, grammar, logprobs, unhealed, max_time, clock } = self;
        if let Some(limit) = max_time {
            stopper = stopper.max_time(limit.saturating_sub(clock.elapsed()));
        }
        let mut job: Box<dyn Job> = match way {
            Way::Samples(samples) => samples.build(&stopper, grammar.as_ref(), logprobs)?,
            Way::Search(search) => Box::new(search.build(stopper, grammar.as_ref())?.logprobs(logprobs)),
            Way::Choices(choices) => Box::new(Choices::new(choices, stopper).blame(Key::Choices)?.logprobs(logprobs)),
        };
        if let Some((last, vocabulary)) = unhealed {
            job = Box::new(Healing::new(last, &*vocabulary, job));
        }
        Ok(Box::new(Watched::new(job)))
    }
}

impl Way {
    /// How many sequences the answer has.
    pub(super) fn results(&self) -> usize {
        match self {
            Self::Samples(samples) => samples.count,
            Self::Search(search) => search.results,
            Self::Choices(choices) => choices.len(),
        }
    }
}

impl Samples {
    /// How many of the sequences, counted from the first, have a drafter.
    pub(super) fn drafted(&self) -> usize {
        self.speculation.drafted(self.count)
    }

    fn build(&self, stopper: &Stopper, grammar: Option<&Rules>, logprobs: Logprobs) -> Result<Box<dyn Job>> {
        let mut jobs: Vec<Box<dyn Job>> = Vec::new();
        for index in 0..self.count {
            let seed = self.seed.wrapping_add(index as u64);
            let mut plain = Plain::new(self.chain.clone().seed(seed), stopper.clone()).logprobs(logprobs);
            if let Some(grammar) = grammar {
                plain = plain.constraint(grammar.constraint());
            }
            if index < self.drafted() {
                jobs.push(self.drafts.speculate(plain, self.speculation, &self.chain, seed)?);
            } else {
                jobs.push(Box::new(plain));
            }
        }
        Ok(if jobs.len() == 1 { jobs.remove(0) } else { Box::new(SideBySide::new(jobs)) })
    }
}

impl Search {
    fn build(self, stopper: Stopper, grammar: Option<&Rules>) -> Result<BeamSearch> {
        let mut search =
            BeamSearch::new(self.options, stopper).map_err(|error| Beams::blame(error, Key::ForceWords))?;
        if let Some(processors) = self.processors {
            search = search.processor(processors);
        }
        if let Some(warpers) = self.warpers {
            search = search.warper(warpers);
        }
        if let Some(grammar) = grammar {
            search = search.constraint(grammar.constraint());
        }
        Ok(search)
    }
}
