//! Turns a beam's logits into the values that are added to its total.

use decode_core::row::{self, LogSoftmax, Peaks};
use decode_core::{Error, History, Logprobs, Processor, Result, RowQuery, TokenId, TokenMask};

use crate::input::Input;
use crate::shortlist::{Needs, Shortlist};
use crate::state::State;
use crate::trail::Trail;
use crate::values::{Own, Values};
use crate::{BeamOptions, ProcessorInput};

/// Where a mask allows at most one token in this many, listing those costs less than editing the row.
const SPARSE: usize = 16;

#[derive(Default)]
pub(crate) struct Scorer {
    pub(crate) processors: Vec<Box<dyn Processor>>,
    pub(crate) warpers: Vec<Box<dyn Processor>>,
    pub(crate) logprobs: Logprobs,
    /// The tokens that the live beams of earlier groups took in this step.
    pub(crate) taken: Vec<TokenId>,
    /// The one copy of the prompt, followed by the tokens of the beam being processed.
    history: Vec<TokenId>,
    prompt_len: usize,
    vocab_size: usize,
    edited: Vec<f32>,
    peaks: Peaks,
}

impl Scorer {
    pub(crate) fn begin(&mut self, prompt: &[TokenId], vocab_size: usize) {
        self.history = prompt.to_vec();
        self.prompt_len = prompt.len();
        self.vocab_size = vocab_size;
    }

    /// Reads the row of a beam whose state is `state`; from a device, only a `shortlist` if that meets the `needs`.
    pub(crate) fn read<'a>(
        &'a mut self,
        options: &BeamOptions,
        input: &'a mut Input<'_>,
        shortlist: &'a mut Shortlist,
        needs: Needs<'_>,
        state: &State,
        trail: &Trail,
    ) -> Result<Values<'a>> {
        let is_edited = self.edits(options, state) || !self.taken.is_empty();
        let sparse_mask = self.lone_sparse_mask(options, needs, state);
        let rows = match input {
            Input::Rows(rows) => rows,
            Input::Top(tops) => {
                if let Some(mask) = sparse_mask {
                    let allowed = tops[needs.beam].logprobs().filter(|&(token, _)| mask.allows(token));
                    shortlist.take(allowed, needs.count);
                    return Ok(Values::of_list(shortlist));
                }
                shortlist.take(tops[needs.beam].logprobs(), usize::MAX);
                if !is_edited {
                    return Ok(Values::of_list(shortlist));
                }
                self.edit(options, Own::List(shortlist), state, trail)?;
                return Ok(self.edited_values(Own::List(shortlist)));
            }
        };

        let mut queries = Vec::new();
        if rows.is_on_device() {
            self.queries(options, needs, state, &mut queries);
        }
        if !queries.is_empty() {
            shortlist.fetch(*rows, &queries, self.vocab_size)?;
            if !is_edited {
                return Ok(Values::of_list(shortlist));
            }
            self.edit(options, Own::List(shortlist), state, trail)?;
            if shortlist.holds_best(needs.count, &self.edited) {
                return Ok(self.edited_values(Own::List(shortlist)));
            }
        }

        let row = rows.row(needs.beam)?;
        if row.len() != self.vocab_size {
            return Err(Error::RowWidth { values: row.len(), width: self.vocab_size });
        }
        if !is_edited {
            return Ok(Values::of_row(row, &mut self.peaks));
        }
        let own = Own::Row(row, LogSoftmax::new(row));
        if let Some(mask) = sparse_mask {
            shortlist.take(mask.iter().map(|token| (token, own.logprob(token))), needs.count);
            return Ok(Values::of_list(shortlist));
        }
        self.edit(options, own, state, trail)?;
        Ok(self.edited_values(own))
    }

    /// Appends what [`read`](Self::read) asks of a device, which is nothing if it will need the whole row anyway.
    pub(crate) fn queries<'m>(
        &self,
        options: &BeamOptions,
        needs: Needs<'_>,
        state: &'m State,
        out: &mut Vec<RowQuery<'m>>,
    ) {
        if self.needs_whole_rows(options).is_none() && self.processors.iter().all(Processor::only_lowers) {
            needs.queries(state.mask(), self.edits(options, state) || options.diversity_penalty > 0.0, out);
        }
    }

    /// The setting, if there is one, whose outcome depends on every logit of a row.
    pub(crate) fn needs_whole_rows(&self, options: &BeamOptions) -> Option<&'static str> {
        let settings = [
            ("beam sampling", options.seed.is_some()),
            ("a temperature", options.temperature != 1.0),
            ("a processor of logits", self.processes_logits(options)),
            ("a warper", !self.warpers.is_empty()),
            ("a processed log-probability", self.logprobs.processed),
        ];
        settings.into_iter().find_map(|(setting, is_set)| is_set.then_some(setting))
    }

    /// The beam's mask, if it allows few tokens, as a closed set's does, and only the best of those matter to the step.
    fn lone_sparse_mask<'m>(&self, options: &BeamOptions, needs: Needs<'_>, state: &'m State) -> Option<&'m TokenMask> {
        let mask = state.mask()?;
        let is_lone = self.needs_whole_rows(options).is_none() && self.processors.is_empty() && self.taken.is_empty();
        let allowed = || mask.words().iter().filter(|&&word| word != 0).map(|word| word.count_ones() as usize);
        let needs_only_best = needs.top == 0 && needs.named.is_empty();
        (is_lone && needs_only_best && allowed().sum::<usize>() <= self.vocab_size / SPARSE).then_some(mask)
    }

    /// Whether anything but the diversity penalty changes the row of a beam in `state`.
    fn edits(&self, options: &BeamOptions, state: &State) -> bool {
        self.needs_history() || state.mask().is_some() || options.temperature != 1.0
    }

    fn needs_history(&self) -> bool {
        !self.processors.is_empty() || !self.warpers.is_empty()
    }

    /// Fills `self.edited` with the beam's values.
    fn edit(&mut self, options: &BeamOptions, own: Own<'_>, state: &State, trail: &Trail) -> Result<()> {
        if self.needs_history() {
            self.history.truncate(self.prompt_len);
            self.history.extend(trail.backwards(state.tail).map(|link| link.token));
            self.history[self.prompt_len..].reverse();
        }
        self.write_logprobs(options, own)?;
        for &token in &self.taken {
            self.edited[token as usize] -= options.diversity_penalty;
        }
        if options.processor_input == ProcessorInput::LogProbs {
            self.process()?;
        }
        if let Some(mask) = state.mask() {
            mask.apply(&mut self.edited);
        }
        // A sequence that has met its constraint is not lost because a minimum length, say, bans its end.
        if state.has_met_constraint() && own.is_whole() && row::argmax(&self.edited).is_none() {
            for &token in state.stopper.end_token_ids() {
                self.edited[token as usize] = own.logprob(token);
            }
        }
        self.warp(options)
    }

    fn edited_values<'a>(&'a mut self, own: Own<'a>) -> Values<'a> {
        let own = if self.logprobs.processed { Own::Row(&self.edited, LogSoftmax::new(&self.edited)) } else { own };
        Values::edited(own, &self.edited, &mut self.peaks)
    }

    /// Whether processors come between the model and the log-softmax.
    fn processes_logits(&self, options: &BeamOptions) -> bool {
        options.processor_input == ProcessorInput::Logits && !self.processors.is_empty()
    }

    fn write_logprobs(&mut self, options: &BeamOptions, own: Own<'_>) -> Result<()> {
        let temperature = options.logit_temperature();
        self.edited.clear();
        match own {
            Own::List(list) => {
                self.edited.resize(self.vocab_size, f32::NEG_INFINITY);
                for &(token, key) in list.tokens() {
                    self.edited[token as usize] = list.softmax().of(key);
                }
            }
            Own::Row(row, softmax) if temperature == 1.0 && !self.processes_logits(options) => {
                self.edited.extend(row.iter().map(|&logit| softmax.of(logit)));
            }
            Own::Row(row, _) => {
                self.edited.extend_from_slice(row);
                if self.processes_logits(options) {
                    self.process()?;
                }
                // With the largest logit moved to 0, no temperature is small enough to overflow it.
                let max = row::max(&self.edited).max(f32::MIN);
                for logit in &mut self.edited {
                    *logit = if *logit == max { 0.0 } else { (*logit - max) / temperature };
                }
                let softmax = LogSoftmax::new(&self.edited);
                for logit in &mut self.edited {
                    *logit = softmax.of(*logit);
                }
            }
        }
        Ok(())
    }

    fn process(&mut self) -> Result<()> {
        let history = History::new(&self.history, self.prompt_len);
        self.processors.iter_mut().try_for_each(|processor| processor.process(history, &mut self.edited))
    }

    /// What comes after the constraint: beam sampling's temperature, and the warpers.
    fn warp(&mut self, options: &BeamOptions) -> Result<()> {
        if options.seed.is_some() && options.temperature != 1.0 {
            // However small the temperature, it bans no token.
            for value in self.edited.iter_mut().filter(|value| value.is_finite()) {
                *value = (*value / options.temperature).clamp(f32::MIN, f32::MAX);
            }
        }
        let history = History::new(&self.history, self.prompt_len);
        self.warpers.iter_mut().try_for_each(|warper| warper.process(history, &mut self.edited))
    }
}
