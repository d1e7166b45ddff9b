//! Runs the start of a chain on a row's best logits, for rows that stay on a device.
//!
//! That is possible when the chain's edits are followed by a cut to a fixed number of tokens. Every token that is not
//! listed lies at or below a *ceiling*, the last listed logit. The list settles the cut if, after the edits, the last
//! token that the cut keeps is still above that ceiling.

use decode_core::row::keep_best;
use decode_core::{BestLogits, RowQuery, Rows};

use crate::edit::Edits;
use crate::plain::{TOP_H_TOKENS, temperature};
use crate::stage::{Kind, Rule};
use crate::{History, TokenDataArray, TokenId, TokenMask};

/// Tokens listed beyond the cut when edits come first. It is more than the 64 that llama.cpp's penalties can lower by
/// default, and with a top-k of 40 it leaves room in 2 KB for a second list, of the tokens that a bias raises.
const SPARE_FOR_EDITS: usize = 80;

/// Tokens listed beyond a cut that keeps ties, which 16-bit logits often have. With transformers' top-k of 50 it makes the
/// number that is fetched anyway.
const SPARE_FOR_TIES: usize = 14;

/// A mask is as long as its largest id, and unchecked ids can be anything. No vocabulary comes near this one.
const LARGEST_RAISED_ID: TokenId = 1 << 22;

/// How a chain begins, if it can work from a list: with edits, perhaps a temperature, and then a cut.
#[derive(Clone, Debug)]
pub(crate) struct Opening {
    edits: usize,
    temperature: Option<f32>,
    /// How many tokens the cut keeps, and whether it also keeps those that tie with the last.
    kept: usize,
    keeps_ties: bool,
    /// Whether a stage counts the banned tokens that the cut leaves, which a list lacks.
    counts_banned: bool,
    /// The tokens that a bias may raise from anywhere in the row. They are asked for by name.
    raised: Vec<TokenId>,
}

/// The top of a row after a chain's leading edits: all that its first cut can keep.
#[derive(Clone, Debug)]
pub(crate) struct Top {
    tokens: Vec<(TokenId, f32)>,
    temperature: Option<f32>,
    pub(crate) vocab_size: usize,
    /// How many steps [`load`](Self::load) stands for.
    pub(crate) done: usize,
}

impl Opening {
    pub(crate) fn of(steps: &[Kind]) -> Option<Self> {
        let edits = steps.iter().take_while(|step| matches!(step, Kind::Edit(_))).count();
        let (temperature, rest) = match steps[edits..] {
            [Kind::Temp { t }, ref rest @ ..] if t > 0.0 => (Some(t), rest),
            ref rest => (None, rest),
        };
        let counts_banned = rest.iter().any(Kind::counts_banned);
        let (kept, keeps_ties) = match *rest.first()? {
            Kind::TopK { k } => (k, false),
            Kind::TopKTies { k } => (k, true),
            Kind::TopH { .. } => (TOP_H_TOKENS, false),
            // A temperature of 0 bans the other tokens, where a cut removes them.
            Kind::Temp { t } if t <= 0.0 && !counts_banned => (1, false),
            _ => return None,
        };
        let raised = raised_tokens(&steps[..edits]);
        let opening = Self { edits, temperature, kept, keeps_ties, counts_banned, raised };
        (kept.max(opening.raised.len()) <= RowQuery::LARGEST_COUNT).then_some(opening)
    }

    /// Appends the query for the row's best tokens, and then one for the raised tokens if there are any.
    pub(crate) fn queries<'a>(&self, index: usize, mask: Option<&'a TokenMask>, out: &mut Vec<RowQuery<'a>>) {
        out.push(RowQuery::new(index, self.count()).masked(mask));
        if !self.raised.is_empty() {
            out.push(RowQuery::of_tokens(index, &self.raised));
        }
    }

    /// Asks for the best logits of row `index` and edits them. Gives nothing if the whole row is needed after all.
    pub(crate) fn fetch(
        &self,
        steps: &[Kind],
        history: History<'_>,
        edits: &mut Edits,
        (rows, index): (&mut dyn Rows, usize),
        mask: Option<&TokenMask>,
    ) -> decode_core::Result<Option<Top>> {
        let mut queries = Vec::new();
        self.queries(index, mask, &mut queries);
        let answers = rows.best(&queries)?;
        let Some((best, raised)) = answers.split_first() else { return Ok(None) };

        let mut tokens = best.tokens().to_vec();
        let mut ceiling = tokens.get(self.count() - 1).map_or(f32::NEG_INFINITY, |&(_, logit)| logit);
        let is_new = |token| best.logit(token).is_none() && mask.is_none_or(|mask| mask.allows(token));
        tokens.extend(raised.iter().flat_map(BestLogits::tokens).filter(|&&(token, _)| is_new(token)));

        let mut is_edited = false;
        for step in &steps[..self.edits] {
            let Kind::Edit(rule) = step else { continue };
            let edits = edits.find(rule, history);
            is_edited |= !edits.is_empty();
            ceiling = edits.ceiling_after(ceiling, |token| is_new(token) && self.raised.binary_search(&token).is_err());
            edits.apply_to_list(&mut tokens);
        }
        tokens.retain(|&(_, logit)| logit > f32::NEG_INFINITY);
        keep_best(&mut tokens, usize::MAX);

        if !self.is_settled(&tokens, ceiling, is_edited) {
            return Ok(None);
        }
        if !self.keeps_ties {
            tokens.truncate(self.kept);
        }
        let done = self.edits + usize::from(self.temperature.is_some());
        Ok(Some(Top { tokens, temperature: self.temperature, vocab_size: best.vocab_size(), done }))
    }

    /// How many of the row's best tokens to ask for.
    fn count(&self) -> usize {
        let spare = if self.edits > 0 {
            SPARE_FOR_EDITS
        } else if self.keeps_ties {
            SPARE_FOR_TIES
        } else {
            0
        };
        (self.kept + spare).min(RowQuery::LARGEST_COUNT)
    }

    /// Whether the cut keeps of the sorted `tokens` what it would keep of the row, whose other logits are at most `ceiling`.
    fn is_settled(&self, tokens: &[(TokenId, f32)], ceiling: f32, is_edited: bool) -> bool {
        let t = self.temperature.unwrap_or(1.0);
        // With no finite maximum, the whole row takes another path through the stages.
        if !tokens.first().is_some_and(|&(_, max)| (max / t).is_finite()) {
            return false;
        }
        match tokens.get(self.kept - 1) {
            None => ceiling == f32::NEG_INFINITY && !self.counts_banned,
            // Dividing can round two logits into a tie.
            Some(&(_, last)) if self.keeps_ties => last / t > ceiling / t,
            // As it came, the list has settled its ties with the rest of the row by id.
            Some(&(_, last)) => last > ceiling || !is_edited,
        }
    }
}

impl Top {
    /// Fills `candidates` for the cut.
    pub(crate) fn load(&self, candidates: &mut TokenDataArray) {
        candidates.refill(self.tokens.len(), self.tokens.iter().copied());
        if let Some(t) = self.temperature {
            temperature::apply(candidates, t);
        }
    }
}

/// By rising id.
fn raised_tokens(edits: &[Kind]) -> Vec<TokenId> {
    let mut raised = Vec::new();
    for edit in edits {
        match edit {
            Kind::Edit(Rule::LogitBias { bias }) => {
                raised.extend(bias.iter().filter(|(_, value)| *value > 0.0).map(|(token, _)| token));
            }
            Kind::Edit(Rule::SequenceBias { bias }) => {
                raised.extend(bias.iter().filter(|(_, value)| *value > 0.0).filter_map(|(tokens, _)| tokens.last()));
            }
            _ => {}
        }
    }
    raised.retain(|&token| token <= LARGEST_RAISED_ID);
    raised.sort_unstable();
    raised.dedup();
    raised
}
