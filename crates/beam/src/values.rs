//! One beam's row, as a step looks at it.

use decode_core::TokenId;
use decode_core::row::{LogSoftmax, Peaks, Scanned};

use crate::shortlist::Shortlist;

/// Up to this many tokens, finding a row's best costs less than listing all that reach a loose bound.
const FEW: usize = 64;

/// By this share of the values involved, a bound is lowered. That is many times what rounding can add to a value.
const ROUNDING_MARGIN: f64 = 1e-5;

/// A row as the model gave it.
#[derive(Clone, Copy)]
pub(crate) enum Own<'a> {
    Row(&'a [f32], LogSoftmax),
    List(&'a Shortlist),
}

impl Own<'_> {
    pub(crate) fn logprob(self, token: TokenId) -> f32 {
        match self {
            Self::Row(row, softmax) => softmax.of(row[token as usize]),
            Self::List(list) => list.softmax().of(list.key(token)),
        }
    }

    /// Whether it has every token that may be picked.
    pub(crate) fn is_whole(self) -> bool {
        match self {
            Self::Row(..) => true,
            Self::List(list) => list.is_whole(),
        }
    }

    fn softmax(self) -> LogSoftmax {
        match self {
            Self::Row(_, softmax) => softmax,
            Self::List(list) => list.softmax(),
        }
    }
}

/// Numbers that rank a beam's tokens as their values do.
enum Keys<'a> {
    Row(&'a [f32], Scanned<'a>),
    List(&'a Shortlist),
}

/// One beam's values: what each token would add to its total. Tokens are listed with a *key*, which gives the value.
pub(crate) struct Values<'a> {
    /// What the recorded log-probabilities come from. If processed ones are wanted, that is the edited row.
    own: Own<'a>,
    keys: Keys<'a>,
    /// Turns a key into a value, unless the keys are an edited row, and so the values themselves.
    softmax: Option<LogSoftmax>,
}

impl<'a> Values<'a> {
    /// The model's own log-probabilities.
    pub(crate) fn of_row(row: &'a [f32], peaks: &'a mut Peaks) -> Self {
        let scanned = peaks.scan(row);
        let softmax = scanned.log_softmax();
        Self { own: Own::Row(row, softmax), keys: Keys::Row(row, scanned), softmax: Some(softmax) }
    }

    /// The model's own log-probabilities, as far as they are listed.
    pub(crate) fn of_list(list: &'a Shortlist) -> Self {
        Self { own: Own::List(list), keys: Keys::List(list), softmax: Some(list.softmax()) }
    }

    pub(crate) fn edited(own: Own<'a>, edited: &'a [f32], peaks: &'a mut Peaks) -> Self {
        Self { own, keys: Keys::Row(edited, peaks.scan(edited)), softmax: None }
    }

    /// Replaces `out` with tokens and their keys: at least those of the `count` best whose value reaches `floor`.
    pub(crate) fn best(&mut self, count: usize, floor: Option<f64>, out: &mut Vec<(TokenId, f32)>) {
        out.clear();
        let scanned = match &mut self.keys {
            Keys::Row(_, scanned) => scanned,
            Keys::List(list) => return out.extend(list.tokens()),
        };
        let offset = self.softmax.map_or(0.0, |softmax| f64::from(softmax.log_sum_exp()));
        let bound = floor.map(|floor| (floor + offset - ROUNDING_MARGIN * (1.0 + floor.abs() + offset.abs())) as f32);
        match bound {
            Some(bound) if scanned.max() < bound => {}
            Some(bound) if count > FEW => scanned.at_least(bound, out),
            _ => scanned.top_k(count, out),
        }
    }

    /// Every token's key. Only a whole row has them.
    pub(crate) fn keys(&self) -> &[f32] {
        match self.keys {
            Keys::Row(row, _) => row,
            Keys::List(_) => &[],
        }
    }

    /// Whether every token is banned.
    pub(crate) fn bans_all(&self) -> bool {
        match &self.keys {
            Keys::Row(_, scanned) => scanned.max() == f32::NEG_INFINITY,
            Keys::List(list) => list.tokens().is_empty(),
        }
    }

    pub(crate) fn key(&self, token: TokenId) -> f32 {
        match self.keys {
            Keys::Row(row, _) => row[token as usize],
            Keys::List(list) => list.key(token),
        }
    }

    pub(crate) fn value(&self, key: f32) -> f32 {
        self.softmax.map_or(key, |softmax| softmax.of(key))
    }

    /// The log-probability to record for `token`.
    pub(crate) fn logprob(&self, token: TokenId) -> f32 {
        self.own.logprob(token)
    }

    /// Replaces `out` with the `count` likeliest tokens and the log-probabilities to record for them, best first.
    pub(crate) fn top_logprobs(&self, count: usize, peaks: &mut Peaks, out: &mut Vec<(TokenId, f32)>) {
        match self.own {
            Own::Row(row, _) => peaks.scan(row).top_k(count, out),
            Own::List(list) => {
                out.clear();
                out.extend(list.tokens().iter().take(count));
            }
        }
        for (_, key) in out {
            *key = self.own.softmax().of(*key);
        }
    }
}
