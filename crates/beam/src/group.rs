//! One step of one group. A plain search has a single group.

use decode_core::{FinishReason, Result, TokenId};

use crate::input::Input;
use crate::pool::{Candidate, Pool};
use crate::ranking::{Ranking, Scored};
use crate::scorer::Scorer;
use crate::state::State;
use crate::trie::Trie;
use crate::{BeamOptions, EarlyStopping};

/// A live sequence as one group values it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Live {
    pub(crate) beam: usize,
    pub(crate) total: f64,
}

#[derive(Debug)]
pub(crate) struct Group {
    /// Empty once the group is done.
    pub(crate) live: Vec<Live>,
    pub(crate) finished: Ranking,
}

/// What the groups share.
pub(crate) struct Shared {
    pub(crate) options: BeamOptions,
    pub(crate) scorer: Scorer,
    pub(crate) trie: Trie,
    /// The length of the live sequences; during a step, of the candidates.
    pub(crate) length: usize,
    pub(crate) max_length: usize,
    /// Sequences that ended before they met their constraints. They never take the place of one that did.
    pub(crate) unmet: Ranking,
    /// One for each count of required tokens, and a last one for the end tokens of an exhaustive search.
    pools: Vec<Pool>,
    parents: Vec<Live>,
    helpful: Vec<TokenId>,
    listed: Vec<(TokenId, f32)>,
}

impl Shared {
    pub(crate) fn new(options: BeamOptions) -> Self {
        Self {
            scorer: Scorer::default(),
            trie: Trie::default(),
            length: 0,
            max_length: 0,
            unmet: Ranking::new(options.results),
            pools: std::iter::repeat_with(Pool::default).take(options.phrases.goal() + 2).collect(),
            parents: Vec::new(),
            helpful: Vec::new(),
            listed: Vec::new(),
            options,
        }
    }

    pub(crate) fn step(&mut self, group: &mut Group, input: &mut Input<'_>) -> Result<()> {
        std::mem::swap(&mut self.parents, &mut group.live);
        group.live.clear();
        let earlier_beams = self.trie.beams.len();
        self.gather(input, 2 * self.options.group_width())?;
        for pool in (0..self.pools.len()).rev() {
            self.select(group, pool, earlier_beams, input)?;
        }
        if self.options.diversity_penalty > 0.0 {
            self.scorer.taken.extend(group.live.iter().map(|live| self.trie.beams[live.beam].token));
        }
        if self.is_done(group) {
            group.live.clear();
            self.trie.truncate(earlier_beams);
        }
        Ok(())
    }

    pub(crate) fn scored(&self, state: &State, total: f64, finish_reason: Option<FinishReason>) -> Scored {
        let (score, is_met) = (self.options.score(total, self.length), state.is_met(&self.options.phrases));
        Scored { tail: state.tail, score, finish_reason, is_met }
    }

    pub(crate) fn offer(&mut self, finished: &mut Ranking, sequence: Scored) {
        if sequence.is_met { finished } else { &mut self.unmet }.offer(sequence);
    }

    /// Fills each pool with its `size` best candidates.
    fn gather(&mut self, input: &mut Input<'_>, size: usize) -> Result<()> {
        let Self { options, scorer, trie, pools, helpful, listed, .. } = self;
        let (phrases, goal) = (&options.phrases, options.phrases.goal());
        pools.iter_mut().for_each(|pool| pool.reset(size));
        for &Live { beam, total } in &self.parents {
            let state = &trie.states[beam];
            let mut values = scorer.read(options, input, beam, trie.trail.backwards(state.tail), state.mask())?;

            // A few tokens have pools of their own. All the others compete in one.
            helpful.clear();
            if !phrases.is_empty() {
                phrases.helpful_tokens(&state.matched, helpful);
                helpful.extend(state.stopper.end_token_ids());
                helpful.sort_unstable();
                helpful.dedup();
            }
            let usual = phrases.progress(&state.matched, None);
            values.best(size + helpful.len(), pools[usual].floor().map(|floor| floor - total), listed);

            let mut push = |pool: usize, token, key| {
                let total = total + f64::from(values.value(key));
                if pools[pool].admits(total) {
                    pools[pool].push(Candidate { total, parent: beam, token, key, logprob: values.logprob(token) });
                }
            };
            for &(token, key) in listed.iter().filter(|(token, _)| helpful.binary_search(token).is_err()) {
                push(usual, token, key);
            }
            for &token in &*helpful {
                match (phrases.progress(&state.matched, Some(token)), state.stopper.is_end_token(token)) {
                    (progress, true) if progress < goal => {}
                    (_, true) if options.is_exhaustive() => push(goal + 1, token, values.key(token)),
                    (progress, _) => push(progress, token, values.key(token)),
                }
            }
        }
        pools.iter_mut().for_each(Pool::sort);
        Ok(())
    }

    /// Walks down a pool: sequences that end among its first `width` finish, and the first `width` others live on.
    fn select(&mut self, group: &mut Group, pool: usize, earlier_beams: usize, input: &mut Input<'_>) -> Result<()> {
        let width = self.options.group_width();
        let only_endings = pool + 1 == self.pools.len();
        let (mut places, mut survivors) = (0, 0);
        for rank in 0.. {
            if survivors == width || only_endings && places == width {
                break;
            }
            // End tokens, stop strings and dead ends can use up any number of candidates.
            if rank == self.pools[pool].size() {
                self.gather(input, 2 * rank)?;
            }
            let Some(candidate) = self.pools[pool].get(rank) else { break };
            let beam = match self.trie.find(candidate, earlier_beams) {
                Some(beam) => Some(beam),
                None => {
                    let state = self.trie.extend(candidate, &self.options.phrases)?;
                    match state.stopper.finish_reason() {
                        _ if state.is_dead_end() => continue,
                        None | Some(FinishReason::Length) => Some(self.trie.choose(candidate, state)),
                        reason => {
                            if places < width {
                                self.offer(&mut group.finished, self.scored(&state, candidate.total, reason));
                            }
                            None
                        }
                    }
                }
            };
            group.live.extend(beam.map(|beam| Live { beam, total: candidate.total }));
            survivors += usize::from(beam.is_some());
            places += 1;
        }
        Ok(())
    }

    fn is_done(&self, group: &Group) -> bool {
        let Self { options, length, max_length, .. } = self;
        let Some(worst) = group.finished.score_to_beat() else { return false };
        let best = match options.groups {
            // At the limit the live sequences finish too, whatever has finished before.
            1 if length == max_length => return false,
            1 => group.live.iter().map(|live| live.total).reduce(f64::max),
            _ => self.pools.iter().filter_map(|pool| pool.get(0)).map(|best| best.total).reduce(f64::max),
        };
        let looks_ahead = options.early_stopping == EarlyStopping::Exact || options.is_exhaustive();
        let length = if looks_ahead && options.length_penalty > 0.0 { max_length } else { length };
        options.early_stopping == EarlyStopping::WhenFull
            || best.is_none_or(|best| options.score(best, *length) <= worst)
    }
}
