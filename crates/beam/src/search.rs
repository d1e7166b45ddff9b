use std::fmt;
use std::time::Duration;

use decode_core::{Constraint, FinishReason, Node, Processor, Rows, Sequence, Stopper, TokenId, TokenMask};

use crate::group::{Group, Live, Shared};
use crate::input::Input;
use crate::ranking::{Ranking, Scored};
use crate::state::State;
use crate::{Beam, BeamOptions, Error, Result, TopLogits};

/// Beam search for one request.
///
/// Give it to a [`Decoder`](decode_core::Decoder), or [`begin`](Self::begin) it and call [`step`](Self::step) from
/// your own loop. The crate's front page shows both.
pub struct BeamSearch {
    pub(crate) shared: Shared,
    /// The stop rules before the first token.
    pub(crate) stopper: Stopper,
    /// What a decoder is to evaluate next.
    pub(crate) nodes: Vec<Node>,
    /// Empty until the search begins.
    groups: Vec<Group>,
    constraint: Option<Box<dyn Constraint>>,
    /// Scratch space as wide as a row.
    seen: TokenMask,
}

impl BeamSearch {
    /// Checks `options`. Each beam follows its own copy of `stopper`.
    pub fn new(options: BeamOptions, stopper: Stopper) -> Result<Self> {
        options.check()?;
        let shared = Shared::new(options);
        Ok(Self {
            shared,
            stopper,
            nodes: Vec::new(),
            groups: Vec::new(),
            constraint: None,
            seen: TokenMask::default(),
        })
    }

    /// Adds a processor, to run on each beam's row after those added before.
    #[must_use]
    pub fn processor(mut self, processor: impl Processor + 'static) -> Self {
        self.shared.scorer.processors.push(Box::new(processor));
        self
    }

    /// Keeps every beam within `constraint`, which is forked for each. What it bans is not normalised away, so scores
    /// remain the model's own.
    #[must_use]
    pub fn constraint(self, constraint: impl Constraint + 'static) -> Self {
        Self { constraint: Some(Box::new(constraint)), ..self }
    }

    /// Begins after `prompt`, for rows of `vocab_size` logits. Only processors read the prompt, and it may be empty.
    /// A decoder calls this itself.
    pub fn begin(&mut self, prompt: &[TokenId], vocab_size: usize) -> Result<()> {
        if !self.groups.is_empty() {
            return Err(decode_core::Error::AlreadyBegun.into());
        }
        let Shared { options, scorer, trie, max_length, .. } = &mut self.shared;
        decode_core::Limits::new(vocab_size).check_tokens(self.stopper.end_token_ids())?;
        options.phrases.check_tokens(vocab_size)?;
        let constraint = self.constraint.as_mut().map(Constraint::fork).transpose()?;
        let root = State::root(self.stopper.clone(), constraint, &options.phrases, vocab_size)?;
        if root.is_dead_end() {
            return Err(decode_core::Error::DeadEnd { generated: 0 }.into());
        }
        let finish_reason = root.stopper.finish_reason();
        trie.states.push(root);
        scorer.begin(prompt, vocab_size);
        *max_length = self.stopper.remaining();
        self.seen.reset(vocab_size);
        let group =
            || Group { live: vec![Live { beam: 0, total: 0.0 }], finished: Ranking::new(options.group_width()) };
        self.groups.resize_with(options.groups, group);
        if let Some(reason) = finish_reason {
            self.finish_live(reason);
        }
        Ok(())
    }

    /// Takes a row of logits for each live beam, and returns the next live beams; none once the search has finished.
    ///
    /// The first step takes one row, the prompt's. Each later one takes the rows of the beams that the last step
    /// returned, in their order. A wrong number of rows changes nothing; any other error ends the search.
    pub fn step(&mut self, rows: &mut dyn Rows) -> Result<&[Beam]> {
        self.advance_by(Input::Rows(rows))
    }

    /// Like [`step`](Self::step), with only each row's best logits. Tokens that are not listed count as banned.
    ///
    /// With [`top_count`](Self::top_count) of them per row, the outcome is that of `step`, unless a processor, a
    /// constraint, a required phrase or a stop string makes a token matter that is not listed. A temperature, or a
    /// processor of logits, changes the log-sum-exp and is refused: apply it on the device.
    pub fn step_top(&mut self, rows: &[TopLogits<'_>]) -> Result<&[Beam]> {
        self.check_count(rows.len())?;
        if self.shared.options.temperature != 1.0 {
            return Err(Error::NeedsWholeRows { option: "a temperature" });
        }
        if self.shared.scorer.processes_logits(&self.shared.options) {
            return Err(Error::NeedsWholeRows { option: "a processor of logits" });
        }
        rows.iter().enumerate().try_for_each(|(beam, row)| row.check(beam, &mut self.seen))?;
        self.advance_by(Input::Top(rows))
    }

    /// How many of each row's best logits [`step_top`](Self::step_top) needs.
    pub fn top_count(&self) -> usize {
        self.shared.options.width + self.stopper.end_token_ids().len()
    }

    /// The most beams that a step can return: the width, times one more than the number of required tokens.
    pub fn max_beams(&self) -> usize {
        self.shared.options.max_beams()
    }

    /// Ends the search if `elapsed` has reached the stopper's time limit. The live beams then compete as they stand.
    pub fn check_time(&mut self, elapsed: Duration) {
        if let Some(reason) = self.stopper.clone().check_time(elapsed, &mut String::new()) {
            self.finish_live(reason);
        }
    }

    /// Whether the search has begun and has no live beam left.
    pub fn is_finished(&self) -> bool {
        !self.groups.is_empty() && self.shared.trie.states.is_empty()
    }

    /// The number of steps taken, which is the length of every live beam.
    pub fn steps(&self) -> usize {
        self.shared.length
    }

    /// The sequence with the best score so far, finished or not, to show progress. Later steps may replace it.
    pub fn leader(&self) -> Option<Sequence> {
        let Shared { trie, .. } = &self.shared;
        let live = self.groups.iter().flat_map(|group| &group.live);
        let live = live.map(|live| self.shared.scored(&trie.states[live.beam], live.total, None));
        let is_better = |a: &Scored, b: &Scored| (a.is_met, a.score) > (b.is_met, b.score);
        let leader = self.finished().chain(live).reduce(|best, next| if is_better(&next, &best) { next } else { best });
        leader.map(|leader| leader.to_sequence(&trie.trail, self.stopper.clone()))
    }

    /// The best finished sequences, best first; fewer than were asked for if there are no more.
    ///
    /// Sequences that were cut off short of their constraints are returned only if no sequence met them, and have
    /// [`constraint_unmet`](Sequence::constraint_unmet) set.
    pub fn results(&self) -> Vec<Sequence> {
        let any_met = self.finished().any(|sequence| sequence.is_met);
        let mut results: Vec<_> = self.finished().filter(|sequence| sequence.is_met == any_met).collect();
        results.sort_by(|a, b| b.score.total_cmp(&a.score));
        results.truncate(self.shared.options.results);
        results.into_iter().map(|result| result.to_sequence(&self.shared.trie.trail, self.stopper.clone())).collect()
    }

    fn finished(&self) -> impl Iterator<Item = Scored> {
        finished(&self.groups, &self.shared.unmet)
    }

    fn check_count(&self, actual: usize) -> Result<()> {
        match self.shared.trie.states.len() {
            _ if self.groups.is_empty() => Err(decode_core::Error::NotBegun.into()),
            0 => Err(decode_core::Error::Finished.into()),
            expected if expected != actual => Err(decode_core::Error::RowCount { expected, actual }.into()),
            _ => Ok(()),
        }
    }

    fn advance_by(&mut self, mut input: Input<'_>) -> Result<&[Beam]> {
        self.check_count(input.count())?;
        self.shared.length += 1;
        self.shared.scorer.taken.clear();
        self.shared.trie.beams.clear();
        if let Err(error) = self.groups.iter_mut().try_for_each(|group| self.shared.step(group, &mut input)) {
            self.drop_live();
            return Err(error.into());
        }
        self.shared.trie.commit();
        if self.shared.length == self.shared.max_length {
            self.finish_live(FinishReason::Length);
        }
        if self.is_finished() && self.finished().next().is_none() {
            return Err(Error::Core(match self.constraint {
                Some(_) => decode_core::Error::DeadEnd { generated: self.shared.length - 1 },
                None => decode_core::Error::NothingToPick,
            }));
        }
        let Shared { trie, unmet, .. } = &mut self.shared;
        let ended = finished(&self.groups, unmet).map(|sequence| sequence.tail);
        trie.trail.sweep(trie.states.iter().map(|state| state.tail).chain(ended));
        Ok(&trie.beams)
    }

    fn finish_live(&mut self, reason: FinishReason) {
        for Group { live, finished } in &mut self.groups {
            for live in &*live {
                let sequence = self.shared.scored(&self.shared.trie.states[live.beam], live.total, Some(reason));
                self.shared.offer(finished, sequence);
            }
        }
        self.drop_live();
    }

    fn drop_live(&mut self) {
        self.groups.iter_mut().for_each(|group| group.live.clear());
        self.shared.trie.truncate(0);
        self.shared.trie.commit();
    }
}

fn finished<'a>(groups: &'a [Group], unmet: &'a Ranking) -> impl Iterator<Item = Scored> + 'a {
    groups.iter().flat_map(|group| group.finished.entries()).chain(unmet.entries()).copied()
}

impl fmt::Debug for BeamSearch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BeamSearch")
            .field("options", &self.shared.options)
            .field("steps", &self.steps())
            .field("beams", &self.shared.trie.beams)
            .finish_non_exhaustive()
    }
}
