//! Turns a beam's logits into the values that are added to its total.

use decode_core::row::{self, LogSoftmax, Peaks, Scanned};
use decode_core::{Error, History, Logprobs, Processor, Result, TokenId};

use crate::input::Input;
use crate::state::State;
use crate::trail::Trail;
use crate::{BeamOptions, ProcessorInput, TopLogits};

/// Up to this many tokens, finding a row's best costs less than listing all that reach a loose bound.
const FEW: usize = 64;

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
        (self.history, self.prompt_len, self.vocab_size) = (prompt.to_vec(), prompt.len(), vocab_size);
    }

    /// Reads the row of `beam`, whose state is `state`.
    pub(crate) fn read<'a>(
        &'a mut self,
        options: &BeamOptions,
        input: &'a mut Input<'_>,
        beam: usize,
        state: &State,
        trail: &Trail,
    ) -> Result<Values<'a>> {
        let needs_history = !self.processors.is_empty() || !self.warpers.is_empty();
        let is_edited = needs_history || !self.taken.is_empty() || state.mask().is_some() || options.temperature != 1.0;
        let own = match input {
            Input::Top(rows) if is_edited => Own::Top(rows[beam]),
            Input::Top(rows) => return Ok(Values { own: Own::Top(rows[beam]), edited: None, scanned: None }),
            Input::Rows(rows) => match rows.row(beam)? {
                row if row.len() != self.vocab_size => {
                    return Err(Error::RowWidth { values: row.len(), width: self.vocab_size });
                }
                row if is_edited => Own::Row(row, LogSoftmax::new(row)),
                row => {
                    let scanned = self.peaks.scan(row);
                    let own = Own::Row(row, scanned.log_softmax());
                    return Ok(Values { own, edited: None, scanned: Some(scanned) });
                }
            },
        };
        if needs_history {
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
        if state.has_met_constraint() && row::argmax(&self.edited).is_none() {
            for &token in state.stopper.end_token_ids() {
                self.edited[token as usize] = own.logprob(token);
            }
        }
        self.warp(options)?;
        let own = if self.logprobs.processed { Own::Row(&self.edited, LogSoftmax::new(&self.edited)) } else { own };
        Ok(Values { own, edited: Some(&self.edited), scanned: Some(self.peaks.scan(&self.edited)) })
    }

    /// Whether processors come between the model and the log-softmax.
    pub(crate) fn processes_logits(&self, options: &BeamOptions) -> bool {
        options.processor_input == ProcessorInput::Logits && !self.processors.is_empty()
    }

    fn write_logprobs(&mut self, options: &BeamOptions, own: Own<'_>) -> Result<()> {
        let temperature = options.logit_temperature();
        self.edited.clear();
        match own {
            Own::Top(top) => {
                self.edited.resize(self.vocab_size, f32::NEG_INFINITY);
                top.logprobs().for_each(|(token, logprob)| self.edited[token as usize] = logprob);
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
                self.edited.iter_mut().for_each(|logit| *logit = softmax.of(*logit));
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

/// A row as the model gave it.
#[derive(Clone, Copy)]
enum Own<'a> {
    Row(&'a [f32], LogSoftmax),
    Top(TopLogits<'a>),
}

impl Own<'_> {
    fn logprob(self, token: TokenId) -> f32 {
        match self {
            Self::Row(row, softmax) => softmax.of(row[token as usize]),
            Self::Top(top) => {
                top.logprobs().find(|listed| listed.0 == token).map_or(f32::NEG_INFINITY, |found| found.1)
            }
        }
    }
}

/// One beam's values. Tokens are listed with a *key*, an entry of the scanned row, which ranks them as their values do.
pub(crate) struct Values<'a> {
    /// What the recorded log-probabilities come from. If processed ones are wanted, that is the edited row.
    own: Own<'a>,
    /// The values, unless they are the model's own log-probabilities.
    edited: Option<&'a [f32]>,
    scanned: Option<Scanned<'a>>,
}

impl Values<'_> {
    /// Replaces `out` with tokens and their keys: at least those of the `count` best whose value reaches `floor`.
    pub(crate) fn best(&mut self, count: usize, floor: Option<f64>, out: &mut Vec<(TokenId, f32)>) {
        let offset = self.unedited_softmax().map_or(0.0, |softmax| f64::from(softmax.log_sum_exp()));
        // The margin is many times what rounding can add to a value.
        let bound = floor.map(|floor| (floor + offset - 1e-5 * (1.0 + floor.abs() + offset.abs())) as f32);
        out.clear();
        match (&mut self.scanned, bound, self.own) {
            (Some(scanned), Some(bound), _) if scanned.max() < bound => {}
            (Some(scanned), Some(bound), _) if count > FEW => scanned.at_least(bound, out),
            (Some(scanned), ..) => scanned.top_k(count, out),
            (None, _, Own::Top(top)) => out.extend(top.logprobs()),
            (None, _, Own::Row(..)) => unreachable!("a whole row is always scanned"),
        }
    }

    /// Every token's key. Only a whole row has them.
    pub(crate) fn keys(&self) -> &[f32] {
        match (self.edited, self.own) {
            (Some(row), _) | (None, Own::Row(row, _)) => row,
            (None, Own::Top(_)) => &[],
        }
    }

    /// Whether every token is banned.
    pub(crate) fn bans_all(&self) -> bool {
        match (&self.scanned, self.own) {
            (Some(scanned), _) => scanned.max() == f32::NEG_INFINITY,
            (None, own) => matches!(own, Own::Top(top) if top.logprobs().next().is_none()),
        }
    }

    pub(crate) fn key(&self, token: TokenId) -> f32 {
        match (self.edited, self.own) {
            (Some(row), _) | (None, Own::Row(row, _)) => row[token as usize],
            (None, Own::Top(_)) => self.logprob(token),
        }
    }

    pub(crate) fn value(&self, key: f32) -> f32 {
        self.unedited_softmax().map_or(key, |softmax| softmax.of(key))
    }

    /// The log-probability to record for `token`.
    pub(crate) fn logprob(&self, token: TokenId) -> f32 {
        self.own.logprob(token)
    }

    /// Replaces `out` with the `count` likeliest tokens and the log-probabilities to record for them, best first.
    pub(crate) fn top_logprobs(&self, count: usize, peaks: &mut Peaks, out: &mut Vec<(TokenId, f32)>) {
        match self.own {
            Own::Row(row, softmax) => {
                peaks.scan(row).top_k(count, out);
                out.iter_mut().for_each(|(_, logit)| *logit = softmax.of(*logit));
            }
            Own::Top(top) => {
                out.clear();
                out.extend(top.logprobs());
                out.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
                out.truncate(count);
            }
        }
    }

    fn unedited_softmax(&self) -> Option<LogSoftmax> {
        match (self.edited, self.own) {
            (None, Own::Row(_, softmax)) => Some(softmax),
            _ => None,
        }
    }
}
