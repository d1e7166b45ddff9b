//! A chain's first cut, and whether a list holds all that it keeps of a row.

use decode_core::RowQuery;
use decode_core::row::Spread;

use super::load;
use crate::fast::{is_surely_below, underflow_depth};
use crate::plain::{TOP_H_TOKENS, cuts};
use crate::stage::Kind;
use crate::{TokenDataArray, TokenId};

/// Tokens listed beyond a cut that keeps ties, which 16-bit logits often have. With transformers' top-k of 50 it makes the
/// number that is fetched anyway.
const SPARE_FOR_TIES: usize = 14;

/// Tokens listed for a cut that keeps no fixed number. With the spare ones for edits, they still fit in 2 KB.
const COUNT_FOR_ANY: usize = 160;

#[derive(Clone, Copy, Debug)]
pub(super) enum Cut {
    /// Keeps so many tokens, and perhaps those that tie with the last.
    Count { kept: usize, keeps_ties: bool },
    /// Keeps nothing that lies further below the best, once the temperature is applied.
    Depth(f64),
    /// Top-p, and the min-p that follows it, if one does.
    Share { p: f32, min_keep: usize, min_p: Option<f32> },
}

/// A row's best tokens after a chain's edits, best first.
pub(super) struct List {
    pub(super) tokens: Vec<(TokenId, f32)>,
    /// No other token is above this.
    pub(super) ceiling: f32,
    pub(super) is_edited: bool,
}

impl Cut {
    /// The one that `steps` begin with.
    pub(super) fn of(steps: &[Kind], counts_banned: bool) -> Option<Self> {
        let count = |kept, keeps_ties| (kept <= RowQuery::LARGEST_COUNT).then_some(Self::Count { kept, keeps_ties });
        match *steps {
            [Kind::TopK { k }, ..] => count(k, false),
            [Kind::TopKTies { k }, ..] => count(k, true),
            [Kind::TopH { .. }, ..] => count(TOP_H_TOKENS, false),
            // A temperature of 0 bans the other tokens, where a cut removes them.
            [Kind::Temp { t: ..=0.0 }, ..] if !counts_banned => count(1, false),
            [Kind::MinP { p, min_keep: ..2 }, ..] => Some(Self::Depth(-f64::from(p).ln())),
            [Kind::TopP { p, min_keep }, Kind::MinP { p: min_p, min_keep: ..2 }, ..] => {
                Some(Self::Share { p, min_keep, min_p: Some(min_p) })
            }
            [Kind::TopP { p, min_keep }, ..] => Some(Self::Share { p, min_keep, min_p: None }),
            _ => underflow_depth(steps).map(Self::Depth),
        }
    }

    /// How many tokens to list for it.
    pub(super) fn count(self) -> usize {
        if let Self::Count { kept, .. } = self { kept } else { COUNT_FOR_ANY }
    }

    /// How many more to list, to see where it ends.
    pub(super) fn spare(self) -> usize {
        if let Self::Count { keeps_ties: true, .. } = self { SPARE_FOR_TIES } else { 0 }
    }

    /// Whether it keeps of `list` what it would keep of the row, at the temperature `t`. It may shorten the list.
    ///
    /// `sum` is the row's total weight, with the share by which that may be off.
    pub(super) fn settle(self, list: &mut List, t: f32, sum: Option<(f32, f32)>, counts_banned: bool) -> bool {
        let List { tokens, ceiling, is_edited } = list;
        // With no finite maximum, the whole row takes another path through the stages.
        let Some(&(_, max)) = tokens.first().filter(|&&(_, max)| (max / t).is_finite()) else { return false };
        let lacks_nothing = *ceiling == f32::NEG_INFINITY && !counts_banned;
        // Dividing can round two logits into a tie.
        let is_clear = |logit: f32| logit / t > *ceiling / t;
        match self {
            Self::Count { kept, keeps_ties } => match tokens.get(kept - 1) {
                None => lacks_nothing,
                Some(&(_, last)) if keeps_ties => is_clear(last),
                Some(&(_, last)) => {
                    tokens.truncate(kept);
                    // As it came, the list has settled its ties with the rest of the row by id.
                    last > *ceiling || !*is_edited
                }
            },
            Self::Depth(depth) => is_surely_below(*ceiling, max, t, depth),
            Self::Share { p, min_keep, min_p } => {
                let Some((sum, error)) = sum.filter(|&(_, error)| error < 1.0) else { return false };
                tokens.retain(|&(_, logit)| is_clear(logit));
                let mut candidates = TokenDataArray::default();
                let [least, most] = [1.0 - error, 1.0 + error].map(|factor| {
                    load(tokens, Some(t), &mut candidates);
                    cuts::top_p(&mut candidates, Some(Spread::new(f64::from(sum * factor), 0.0)), p, min_keep);
                    if let Some(min_p) = min_p {
                        cuts::min_p(&mut candidates, min_p, 0);
                    }
                    candidates.len()
                });
                least == most && (most < tokens.len() || lacks_nothing)
            }
        }
    }
}
