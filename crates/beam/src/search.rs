use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use decode_core::{
    Constraint, FinishReason, Logprobs, Node, Prefetched, Processor, Rows, Sequence, Stopper, TokenId, TokenMask,
};

use crate::input::Input;
use crate::ranking::{Ranking, Scored};
use crate::state::State;
use crate::stepper::{Group, Live, Stepper};
use crate::trie::Trie;
use crate::undo::Undo;
use crate::{Beam, BeamOptions, Error, Result, TopLogits};

/// Beam search for one request.
///
/// Give it to a [`Decoder`](decode_core::Decoder), or [`begin`](Self::begin) it and call [`step`](Self::step) from
/// your own loop. The crate's front page shows both.
pub struct BeamSearch {
    pub(crate) stepper: Stepper,
    /// What a decoder is to evaluate next.
    pub(crate) nodes: Vec<Node>,
    /// Empty until the search begins.
    groups: Vec<Group>,
    /// Scratch space as wide as a row.
    seen: TokenMask,
    undo: Undo,
}

impl BeamSearch {
    /// Checks `options`. Each beam follows its own copy of `stopper`.
    pub fn new(options: BeamOptions, stopper: Stopper) -> Result<Self> {
        options.check()?;
        let stepper = Stepper::new(options, stopper);
        Ok(Self { stepper, nodes: Vec::new(), groups: Vec::new(), seen: TokenMask::default(), undo: Undo::default() })
    }

    /// Adds a processor, to run on each beam's row after those added before.
    #[must_use]
    pub fn processor(mut self, processor: impl Processor + 'static) -> Self {
        self.stepper.scorer.processors.push(Box::new(processor));
        self
    }

    /// Adds a processor that runs last: after the others, the constraint and [beam sampling](BeamOptions::sample)'s
    /// temperature. That is the place for cuts such as top-k, which must see only what may be picked.
    #[must_use]
    pub fn warper(mut self, warper: impl Processor + 'static) -> Self {
        self.stepper.scorer.warpers.push(Box::new(warper));
        self
    }

    /// Says which log-probabilities to record. The processed ones are the log-softmax of a beam's row once everything
    /// has edited it. Neither kind changes a score.
    #[must_use]
    pub fn logprobs(mut self, logprobs: Logprobs) -> Self {
        self.stepper.scorer.logprobs = logprobs;
        self
    }

    /// Keeps every beam within `constraint`, which is forked for each. What it bans is not normalised away, so scores
    /// remain the model's own.
    #[must_use]
    pub fn constraint(mut self, constraint: impl Constraint + 'static) -> Self {
        self.stepper.constraint = Some(Box::new(constraint));
        self
    }

    /// Adds a stop rule of your own. It is given the generated tokens of each candidate that would otherwise go on, the new
    /// one last. True ends the sequence there as an end token would, with [`FinishReason::Complete`].
    #[must_use]
    pub fn ends_when(mut self, rule: impl FnMut(&[TokenId]) -> decode_core::Result<bool> + Send + 'static) -> Self {
        self.stepper.end_rules.push(Box::new(rule));
        self
    }

    /// Begins after `prompt`, for rows of `vocab_size` logits. Only processors and the stopper read the prompt, and it
    /// may be empty. A decoder calls this itself.
    pub fn begin(&mut self, prompt: &[TokenId], vocab_size: usize) -> Result<()> {
        if !self.groups.is_empty() {
            return Err(decode_core::Error::AlreadyBegun.into());
        }
        let Stepper { options, stopper, constraint, scorer, trie, max_length, .. } = &mut self.stepper;
        decode_core::Limits::new(vocab_size).check_tokens(stopper.end_token_ids())?;
        options.phrases.check_tokens(vocab_size)?;
        if let Some(constraint) = constraint {
            constraint.begin(stopper.end_token_ids())?;
        }
        let judges_text = constraint.as_ref().is_some_and(Constraint::judges_text);
        let distinct_texts = options.distinct_texts.unwrap_or(judges_text) && stopper.vocabulary().is_some();
        let mut begun = stopper.clone();
        begun.begin(prompt, constraint.is_some());
        let constraint = constraint.as_mut().map(Constraint::fork).transpose()?;
        let root = State::root(begun.clone(), constraint, &options.phrases, vocab_size, distinct_texts)?;
        if root.is_dead_end() {
            return Err(decode_core::Error::DeadEnd { generated: 0 }.into());
        }
        let finish_reason = root.stopper.finish_reason();
        *trie = Trie::new(root, scorer.logprobs.top.min(vocab_size));
        scorer.begin(prompt, vocab_size);
        *max_length = begun.remaining();
        *stopper = begun;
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
    /// returned, in their order. An error leaves the search as it was, so the step can be taken again.
    ///
    /// Rows [on a device](Rows::is_on_device) are asked for their best logits, all in one transfer. A row is read only if
    /// those cannot settle the step.
    pub fn step(&mut self, rows: &mut dyn Rows) -> Result<&[Beam]> {
        self.check_count(rows.count())?;
        let mut queries = Vec::new();
        if rows.is_on_device() {
            self.stepper.queries(&mut queries);
        }
        self.advance_by(Input::Rows(&mut Prefetched::new(rows, &queries)?))
    }

    /// Like [`step`](Self::step), with lists of each row's best logits that you have made yourself. Tokens that are not
    /// listed count as banned.
    ///
    /// With [`top_count`](Self::top_count) of them per row, and any required tokens, the outcome is that of `step`. A
    /// temperature, or a processor of logits, changes the log-sum-exp and is refused: apply it on the device. Beam
    /// sampling, warpers and processed log-probabilities need whole rows too.
    pub fn step_top(&mut self, rows: &[TopLogits<'_>]) -> Result<&[Beam]> {
        self.check_count(rows.len())?;
        if let Some(option) = self.stepper.scorer.needs_whole_rows(&self.stepper.options) {
            return Err(Error::NeedsWholeRows { option });
        }
        rows.iter().enumerate().try_for_each(|(beam, row)| row.check(beam, &mut self.seen))?;
        self.advance_by(Input::Top(rows))
    }

    /// How many of each row's best logits [`step_top`](Self::step_top) needs, once the search has begun.
    ///
    /// A constraint, a processor, a stop string or a stop rule of yours can use up any number of them, so with one of
    /// those it is the whole row. Under a constraint alone, the tokens of each beam's [`mask`](Self::mask) do as well.
    pub fn top_count(&self) -> usize {
        let Stepper { options, stopper, scorer, constraint, end_rules, .. } = &self.stepper;
        let usual = (options.width + stopper.end_token_ids().len()).max(scorer.logprobs.top);
        let can_ban = constraint.is_some() || !scorer.processors.is_empty();
        let can_end = stopper.has_stop_strings() || !end_rules.is_empty();
        if can_ban || can_end { usual.max(self.seen.vocab_size()) } else { usual }
    }

    /// The tokens that the constraint lets live beam `beam` take next. It is `None` without a constraint or such a beam.
    pub fn mask(&self, beam: usize) -> Option<&TokenMask> {
        self.stepper.trie.states.get(beam)?.mask()
    }

    /// The most beams that a step can return: the width, times one more than the number of required tokens.
    pub fn max_beams(&self) -> usize {
        self.stepper.options.max_beams()
    }

    /// Ends the search if `elapsed` has reached the stopper's time limit. The live beams then compete as they stand.
    pub fn check_time(&mut self, elapsed: Duration) {
        if let Some(reason) = self.stepper.stopper.clone().check_time(elapsed, &mut String::new()) {
            self.finish_live(reason);
        }
    }

    /// Whether the search has begun and has no live beam left.
    pub fn is_finished(&self) -> bool {
        !self.groups.is_empty() && self.stepper.trie.states.is_empty()
    }

    /// The number of steps taken, which is the length of every live beam.
    pub fn steps(&self) -> usize {
        self.stepper.length
    }

    /// The sequence with the best score so far, finished or not, to show progress. Later steps may replace it.
    pub fn leader(&self) -> Option<Sequence> {
        let Stepper { trie, .. } = &self.stepper;
        let live = self.groups.iter().flat_map(|group| &group.live);
        let live = live.map(|live| self.stepper.scored(&trie.states[live.beam], live.total, None));
        let is_better = |a: &Scored, b: &Scored| (a.is_met, a.score) > (b.is_met, b.score);
        let leader = self.finished().chain(live).reduce(|best, next| if is_better(&next, &best) { next } else { best });
        leader.map(|leader| self.spell_out(leader))
    }

    /// The best finished sequences, best first; fewer than were asked for if there are no more.
    ///
    /// Sequences that were cut off short of their constraints are returned only if no sequence met them, and have
    /// [`constraint_unmet`](Sequence::constraint_unmet) set.
    pub fn results(&self) -> Vec<Sequence> {
        let any_met = self.finished().any(|sequence| sequence.is_met);
        let mut results: Vec<_> = self.finished().filter(|sequence| sequence.is_met == any_met).collect();
        results.sort_by(|a, b| b.score.total_cmp(&a.score));
        // Each group has kept a text once, but several groups may have found it.
        let mut texts = HashSet::new();
        results.retain(|result| result.text.is_none_or(|text| texts.insert(text)));
        results.truncate(self.stepper.options.results);
        results.into_iter().map(|result| self.spell_out(result)).collect()
    }

    fn finished(&self) -> impl Iterator<Item = Scored> {
        finished(&self.groups, &self.stepper.unmet)
    }

    fn check_count(&self, actual: usize) -> Result<()> {
        let expected = self.stepper.trie.states.len();
        if self.groups.is_empty() {
            Err(decode_core::Error::NotBegun.into())
        } else if expected == 0 {
            Err(decode_core::Error::Finished.into())
        } else if expected != actual {
            Err(decode_core::Error::RowCount { expected, actual }.into())
        } else {
            Ok(())
        }
    }

    fn advance_by(&mut self, mut input: Input<'_>) -> Result<&[Beam]> {
        self.undo.save(&self.groups, &self.stepper);
        if let Err(error) = self.choose(&mut input) {
            self.undo.restore(&mut self.groups, &mut self.stepper);
            return Err(error.into());
        }
        self.stepper.trie.commit();
        if self.stepper.length == self.stepper.max_length {
            self.finish_live(FinishReason::Length);
        }
        let Stepper { trie, unmet, .. } = &mut self.stepper;
        let ended = finished(&self.groups, unmet).map(|sequence| sequence.tail);
        trie.trail.sweep(trie.states.iter().map(|state| state.tail).chain(ended));
        Ok(&trie.beams)
    }

    /// Chooses the next beams of every group. It fails if that would leave no sequence, live or finished.
    fn choose(&mut self, input: &mut Input<'_>) -> decode_core::Result<()> {
        self.stepper.length += 1;
        self.stepper.had_candidates = false;
        self.stepper.scorer.taken.clear();
        self.stepper.trie.beams.clear();
        self.groups.iter_mut().try_for_each(|group| self.stepper.step(group, input))?;
        if !self.stepper.trie.chosen.is_empty() || self.finished().next().is_some() {
            Ok(())
        } else if self.stepper.constraint.is_some() && self.stepper.had_candidates {
            Err(decode_core::Error::DeadEnd { generated: self.stepper.length - 1 })
        } else {
            Err(decode_core::Error::NothingToPick)
        }
    }

    fn spell_out(&self, scored: Scored) -> Sequence {
        let Stepper { trie, stopper, .. } = &self.stepper;
        let mut sequence = scored.to_sequence(&trie.trail, stopper.clone());
        sequence.top_logprobs = trie.trail.top_logprobs(scored.tail);
        sequence
    }

    pub(crate) fn finish_live(&mut self, reason: FinishReason) {
        for group in &mut self.groups {
            self.stepper.finish_live(group, reason);
        }
        self.stepper.trie.truncate(0);
        self.stepper.trie.commit();
    }
}

fn finished<'a>(groups: &'a [Group], unmet: &'a Ranking) -> impl Iterator<Item = Scored> + 'a {
    groups.iter().flat_map(|group| group.finished.entries()).chain(unmet.entries()).copied()
}

impl fmt::Debug for BeamSearch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BeamSearch")
            .field("options", &self.stepper.options)
            .field("steps", &self.steps())
            .field("beams", &self.stepper.trie.beams)
            .finish_non_exhaustive()
    }
}
