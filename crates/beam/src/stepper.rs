//! One step of one group. A plain search has a single group.

use decode_core::row::Peaks;
use decode_core::{Constraint, FinishReason, Result, RowQuery, Stopper, TokenId};

use crate::draw::{self, Noise};
use crate::input::Input;
use crate::pool::{Candidate, Pool};
use crate::ranking::{Ranking, Scored};
use crate::scorer::Scorer;
use crate::shortlist::{Needs, Shortlist};
use crate::state::State;
use crate::text_hash::TextHash;
use crate::trie::Trie;
use crate::{BeamOptions, EarlyStopping};

/// A live sequence as one group values it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Live {
    pub(crate) beam: usize,
    pub(crate) total: f64,
}

#[derive(Debug, Default)]
pub(crate) struct Group {
    /// Empty once the group is done.
    pub(crate) live: Vec<Live>,
    pub(crate) finished: Ranking,
}

/// Says whether a sequence ends with these generated tokens.
pub(crate) type EndRule = Box<dyn FnMut(&[TokenId]) -> Result<bool> + Send>;

/// Moves a group on by one token. It holds all that the groups share.
pub(crate) struct Stepper {
    pub(crate) options: BeamOptions,
    /// The stop rules and the constraint, as they are before the first token.
    pub(crate) stopper: Stopper,
    pub(crate) constraint: Option<Box<dyn Constraint>>,
    pub(crate) end_rules: Vec<EndRule>,
    pub(crate) scorer: Scorer,
    pub(crate) trie: Trie,
    /// The length of the live sequences; during a step, of the candidates.
    pub(crate) length: usize,
    pub(crate) max_length: usize,
    /// Sequences that ended before they met their constraints. They never take the place of one that did.
    pub(crate) unmet: Ranking,
    /// Whether any row of the step in progress had a token that was not banned.
    pub(crate) had_candidates: bool,
    /// One for each count of required tokens, and a last one for the end tokens of an exhaustive search.
    pools: Vec<Pool>,
    parents: Vec<Live>,
    helpful: Vec<TokenId>,
    listed: Vec<(TokenId, f32)>,
    shortlist: Shortlist,
    peaks: Peaks,
    /// The tokens of the candidate that the end rules are asked about.
    generated: Vec<TokenId>,
    /// Candidates that spell what a better one does. They live on only if places are left.
    respellings: Vec<(Candidate, State)>,
}

impl Stepper {
    pub(crate) fn new(options: BeamOptions, stopper: Stopper) -> Self {
        Self {
            stopper,
            constraint: None,
            end_rules: Vec::new(),
            scorer: Scorer::default(),
            trie: Trie::default(),
            length: 0,
            max_length: 0,
            unmet: Ranking::new(options.results),
            had_candidates: false,
            pools: std::iter::repeat_with(Pool::default).take(options.phrases.goal() + 2).collect(),
            parents: Vec::new(),
            helpful: Vec::new(),
            listed: Vec::new(),
            shortlist: Shortlist::new(),
            peaks: Peaks::default(),
            generated: Vec::new(),
            respellings: Vec::new(),
            options,
        }
    }

    pub(crate) fn step(&mut self, group: &mut Group, input: &mut Input<'_>) -> Result<()> {
        std::mem::swap(&mut self.parents, &mut group.live);
        group.live.clear();
        // A step that failed may have left some.
        self.respellings.clear();
        let earlier_beams = self.trie.beams.len();
        self.gather(input, self.first_pool_size())?;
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

    /// Appends what the next step will first ask of rows that are on a device.
    pub(crate) fn queries<'a>(&'a self, out: &mut Vec<RowQuery<'a>>) {
        let (top, mut helpful) = (self.trie.row_tops.width(), Vec::new());
        for (beam, state) in self.trie.states.iter().enumerate() {
            state.helpful_tokens(&self.options.phrases, &mut helpful);
            let needs = Needs { beam, count: self.first_pool_size() + helpful.len(), named: &helpful, top };
            self.scorer.queries(&self.options, needs, state, out);
        }
    }

    pub(crate) fn scored(&self, state: &State, total: f64, finish_reason: Option<FinishReason>) -> Scored {
        let (score, is_met) = (self.options.score(total, self.length), state.is_met(&self.options.phrases));
        Scored { tail: state.tail, score, finish_reason, is_met, text: None }
    }

    /// Ends the live sequences of `group` as they stand.
    pub(crate) fn finish_live(&mut self, group: &mut Group, reason: FinishReason) {
        for live in group.live.drain(..) {
            let sequence = self.ended(&self.trie.states[live.beam], live.total, reason);
            self.offer(&mut group.finished, sequence);
        }
    }

    fn ended(&self, state: &State, total: f64, reason: FinishReason) -> Scored {
        let mut sequence = self.scored(state, total, Some(reason));
        if state.spelling.is_some() {
            let text = sequence.to_sequence(&self.trie.trail, self.stopper.clone()).text;
            sequence.text = Some(TextHash::EMPTY.followed_by(text.as_bytes()));
        }
        sequence
    }

    /// Like [`ended`](Self::ended), for a sequence that its own last token has ended.
    fn ended_by_token(&mut self, state: &State, total: f64, reason: FinishReason) -> Result<Scored> {
        let mut sequence = self.ended(state, total, reason);
        if reason == FinishReason::StopString && (self.constraint.is_some() || !self.options.phrases.is_empty()) {
            // The phrases and the constraint have seen the stop string, which the text leaves out.
            let cut = sequence.to_sequence(&self.trie.trail, self.stopper.clone());
            sequence.is_met = self.options.phrases.are_in_cut_text(&cut, &self.stopper)?;
            if let Some(constraint) = self.constraint.as_mut().filter(|_| sequence.is_met) {
                sequence.is_met = self.stopper.cut_text_meets(&mut constraint.fork()?, &cut.tokens, &cut.text)?;
            }
        }
        Ok(sequence)
    }

    /// Ranks a sequence that has ended, and says whether its text is new.
    fn offer(&mut self, finished: &mut Ranking, sequence: Scored) -> bool {
        let ranking = if sequence.is_met { finished } else { &mut self.unmet };
        ranking.offer(sequence)
    }

    /// How many candidates a step looks at first: twice the beams, so that some can end and the step seldom has to look
    /// again. In beam sampling it is how many are drawn, and so it shapes the outcome. There it is transformers' number,
    /// which leaves a full set of beams even if every end token is drawn.
    fn first_pool_size(&self) -> usize {
        let per_beam = if self.options.seed.is_some() { 1 + self.stopper.end_token_ids().len().max(1) } else { 2 };
        per_beam * self.options.group_width()
    }

    /// Fills each pool with its `size` best candidates.
    fn gather(&mut self, input: &mut Input<'_>, size: usize) -> Result<()> {
        let lot = self.first_pool_size();
        let Self { options, scorer, trie, pools, helpful, listed, shortlist, peaks, .. } = self;
        let (phrases, goal) = (&options.phrases, options.phrases.goal());
        for pool in pools.iter_mut() {
            pool.reset(size);
        }
        for &Live { beam, total } in &self.parents {
            let state = &trie.states[beam];
            // A few tokens have pools of their own. All the others compete in one.
            state.helpful_tokens(phrases, helpful);
            let needs = Needs { beam, count: size + helpful.len(), named: helpful, top: trie.row_tops.width() };
            let mut values = scorer.read(options, input, shortlist, needs, state, &trie.trail)?;
            self.had_candidates |= !values.bans_all();
            if trie.row_tops.width() > 0 {
                values.top_logprobs(trie.row_tops.width(), peaks, listed);
                trie.row_tops.set(beam, listed);
            }
            if let Some(seed) = options.seed {
                draw::enter(&mut pools[0], Live { beam, total }, &values, Noise::new(seed, self.length, beam));
                continue;
            }

            let usual = phrases.progress(&state.matched, None);
            values.best(needs.count, pools[usual].floor().map(|floor| floor - total), listed);

            let mut push = |pool: usize, token, key| {
                let total = total + f64::from(values.value(key));
                if pools[pool].admits(total) {
                    let logprob = values.logprob(token);
                    pools[pool].push(Candidate { total, parent: beam, token, key, logprob, noise: 0.0 });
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
        for pool in pools.iter_mut() {
            pool.sort();
        }
        if options.seed.is_some() {
            pools[0].rank_draws(lot);
        }
        Ok(())
    }

    /// Walks down a pool: sequences that end among its first `width` finish, and the first `width` others live on.
    fn select(&mut self, group: &mut Group, pool: usize, earlier_beams: usize, input: &mut Input<'_>) -> Result<()> {
        let width = self.options.group_width();
        let only_endings = pool + 1 == self.pools.len();
        let (mut places, first_survivor) = (0, group.live.len());
        let is_full = |group: &Group| group.live.len() - first_survivor == width;
        for rank in 0.. {
            if is_full(group) || (only_endings && places == width) {
                break;
            }
            // End tokens, stop strings and dead ends can use up any number of candidates.
            if rank == self.pools[pool].size() {
                self.gather(input, 2 * rank)?;
            }
            let Some(candidate) = self.pools[pool].get(rank) else { break };
            let total = candidate.total;
            if let Some(beam) = self.trie.find(candidate, earlier_beams) {
                group.live.push(Live { beam, total });
                places += 1;
                continue;
            }
            let mut state = self.trie.extend(candidate, &self.options.phrases)?;
            self.apply_end_rules(&mut state)?;
            if state.is_dead_end() {
                continue;
            }
            match state.stopper.finish_reason() {
                None | Some(FinishReason::Length) if self.respells(&state, &group.live[first_survivor..]) => {
                    self.respellings.push((candidate, state));
                }
                None | Some(FinishReason::Length) => {
                    group.live.push(Live { beam: self.trie.choose(candidate, state), total });
                    places += 1;
                }
                Some(reason) if places < width => {
                    let sequence = self.ended_by_token(&state, total, reason)?;
                    places += usize::from(self.offer(&mut group.finished, sequence));
                }
                Some(_) => {}
            }
        }
        for (candidate, state) in self.respellings.drain(..) {
            if !is_full(group) {
                group.live.push(Live { beam: self.trie.choose(candidate, state), total: candidate.total });
            }
        }
        Ok(())
    }

    /// Ends a sequence that would otherwise go on, if a rule of the caller's says so.
    fn apply_end_rules(&mut self, state: &mut State) -> Result<()> {
        if self.end_rules.is_empty() || state.stopper.finish_reason().is_some() || state.is_dead_end() {
            return Ok(());
        }
        self.generated.clear();
        self.generated.extend(self.trie.trail.backwards(state.tail).map(|link| link.token));
        self.generated.reverse();
        for ends in &mut self.end_rules {
            if ends(&self.generated)? {
                state.stopper.finish(FinishReason::Complete, &mut String::new());
                break;
            }
        }
        Ok(())
    }

    /// Whether results must have different texts, and one of `survivors` has the text of `state`.
    fn respells(&self, state: &State, survivors: &[Live]) -> bool {
        state.spelling.is_some() && survivors.iter().any(|live| self.trie.chosen[live.beam].spelling == state.spelling)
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
