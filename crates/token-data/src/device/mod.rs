//! Runs the start of a chain on what a device can tell of a row in a few bytes.
//!
//! That is a list of the row's best logits. Every token that is not listed lies at or below a *ceiling*, the last listed
//! logit, and the list stands for the row if the chain's first cut surely keeps nothing that low. A chain that draws from
//! the whole row has the device make that draw.

mod cut;

use decode_core::row::{Spread, keep_best};
use decode_core::{BestLogits, Draw, RowQuery, Rows, Weighed, Weighing};

use self::cut::{Cut, List};
use crate::edit::Edits;
use crate::fast::{can_draw, only_temperature};
use crate::plain::temperature;
use crate::stage::{Kind, Rule};
use crate::{History, TokenDataArray, TokenId, TokenMask};

/// Tokens listed beyond the cut when edits come first. It is more than the 64 that llama.cpp's penalties can lower by
/// default, and with a top-k of 40 it leaves room in 2 KB for a second list, of the tokens that a bias raises.
const SPARE_FOR_EDITS: usize = 80;

/// A mask is as long as its largest id, and unchecked ids can be anything. No vocabulary comes near this one.
const LARGEST_RAISED_ID: TokenId = 1 << 22;

/// How a chain begins, if it can do without the row: with edits, perhaps a temperature, and then a cut.
#[derive(Clone, Debug)]
pub(crate) struct Opening {
    edits: Vec<Rule>,
    temperature: Option<f32>,
    cut: Cut,
    /// With any seed, the draw that the chain makes from the whole row, if it samples in that way.
    draw: Option<Draw>,
    /// Whether a stage counts the banned tokens that the cut leaves, which a list lacks.
    counts_banned: bool,
    /// The tokens that a bias may raise from anywhere in the row. They are asked for by name.
    raised: Vec<TokenId>,
}

/// A row on a device, and where the sequence stands when it is used.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a, 'h> {
    pub(crate) index: usize,
    pub(crate) mask: Option<&'a TokenMask>,
    pub(crate) history: History<'h>,
    /// That of the generator for the next token, unless the row is only to be listed.
    pub(crate) seed: Option<u64>,
}

/// What a device's answers settle.
pub(crate) enum Fetched {
    Token(TokenId),
    Top(Top),
    /// The whole row is needed after all.
    Nothing,
}

/// The top of a row after a chain's leading edits: all that its first cut can keep.
#[derive(Clone, Debug)]
pub(crate) struct Top {
    tokens: Vec<(TokenId, f32)>,
    temperature: Option<f32>,
    pub(crate) vocab_size: usize,
    /// How many steps have been done once it is loaded or written.
    pub(crate) done: usize,
    /// The whole row's distribution, if the cut needs it.
    pub(crate) whole: Option<Spread>,
    /// Whether it must be [written](Self::write) as a row, since a draw depends on where in the row the tokens lie.
    pub(crate) is_for_a_row: bool,
}

impl Opening {
    pub(crate) fn of(steps: &[Kind]) -> Option<Self> {
        let rule = |step: &Kind| if let Kind::Edit(rule) = step { Some(rule.clone()) } else { None };
        let edits: Vec<_> = steps.iter().map_while(rule).collect();
        let (temperature, rest) = match steps[edits.len()..] {
            [Kind::Temp { t }, ref rest @ ..] if t > 0.0 => (Some(t), rest),
            ref rest => (None, rest),
        };
        let (top_p, later) = match *rest {
            [Kind::TopP { p, min_keep: ..2 }, ref later @ ..] => (Some(p), later),
            _ => (None, rest),
        };
        let draw =
            only_temperature(later).map(|t| Draw { seed: 0, temperature: t * temperature.unwrap_or(1.0), top_p });
        let counts_banned = rest.iter().any(Kind::counts_banned);
        let (cut, raised) = (Cut::of(rest, counts_banned)?, raised_tokens(&edits));
        let fits = raised.len() <= RowQuery::LARGEST_COUNT;
        fits.then_some(Self { edits, temperature, cut, draw, counts_banned, raised })
    }

    /// Whether its queries depend on the history or the seed.
    pub(crate) fn weighs(&self) -> bool {
        self.draw.is_some() || matches!(self.cut, Cut::Share { .. })
    }

    /// Appends the query for the row's best tokens, and then one for the raised tokens if there are any.
    pub(crate) fn queries<'a>(&self, place: Place<'a, '_>, edits: &mut Edits, out: &mut Vec<RowQuery<'a>>) {
        let weighing = self.weighs().then(|| {
            let mut changes = Vec::new();
            for rule in &self.edits {
                changes.extend(edits.find(rule, place.history).changes());
            }
            changes.sort_by_key(|&(token, _)| token);
            let draw = self.draw.zip(place.seed).map(|(draw, seed)| Draw { seed, ..draw });
            Weighing { changes, temperature: self.temperature.unwrap_or(1.0), draw }
        });
        out.push(RowQuery::new(place.index, self.count()).masked(place.mask).weighed(weighing));
        if !self.raised.is_empty() {
            out.push(RowQuery::of_tokens(place.index, &self.raised));
        }
    }

    pub(crate) fn fetch(
        &self,
        rows: &mut dyn Rows,
        place: Place<'_, '_>,
        edits: &mut Edits,
    ) -> decode_core::Result<Fetched> {
        let mut queries = Vec::new();
        self.queries(place, edits, &mut queries);
        let answers = rows.best(&queries)?;
        let Some((best, raised)) = answers.split_first() else { return Ok(Fetched::Nothing) };

        if let (Some(draw), Some(_)) = (self.draw, place.seed) {
            let Some(Weighed { max, drawn, .. }) = best.weighed() else { return Ok(Fetched::Nothing) };
            if can_draw(max, draw.temperature) && (max / self.temperature.unwrap_or(1.0)).is_finite() {
                return Ok(drawn.map_or(Fetched::Nothing, |(token, _)| Fetched::Token(token)));
            }
        }
        let sum = queries[0].weighing().zip(best.weighed());
        let sum = sum.map(|(weighing, weighed)| (weighed.sum, weighing.sum_error(weighed.max)));
        let mut list = self.edited_list(best, raised, place, edits);
        if !self.cut.settle(&mut list, self.temperature.unwrap_or(1.0), sum, self.counts_banned) {
            return Ok(Fetched::Nothing);
        }
        let is_for_a_row = matches!(self.cut, Cut::Depth(_));
        let temperature = self.temperature.filter(|_| !is_for_a_row);
        Ok(Fetched::Top(Top {
            tokens: list.tokens,
            temperature,
            vocab_size: best.vocab_size(),
            done: self.edits.len() + usize::from(temperature.is_some()),
            whole: sum.map(|(sum, _)| Spread::new(sum.into(), 0.0)),
            is_for_a_row,
        }))
    }

    fn edited_list(&self, best: &BestLogits, raised: &[BestLogits], place: Place<'_, '_>, edits: &mut Edits) -> List {
        let mut tokens = best.tokens().to_vec();
        let mut ceiling = tokens.get(self.count() - 1).map_or(f32::NEG_INFINITY, |&(_, logit)| logit);
        let is_new = |token| best.logit(token).is_none() && place.mask.is_none_or(|mask| mask.allows(token));
        tokens.extend(raised.iter().flat_map(BestLogits::tokens).filter(|&&(token, _)| is_new(token)));

        let mut is_edited = false;
        for rule in &self.edits {
            let edits = edits.find(rule, place.history);
            is_edited |= !edits.is_empty();
            ceiling = edits.ceiling_after(ceiling, |token| is_new(token) && self.raised.binary_search(&token).is_err());
            edits.apply_to_list(&mut tokens);
        }
        tokens.retain(|&(_, logit)| logit > f32::NEG_INFINITY);
        keep_best(&mut tokens, usize::MAX);
        List { tokens, ceiling, is_edited }
    }

    /// How many of the row's best tokens to ask for.
    fn count(&self) -> usize {
        if self.draw.is_some() {
            // The list serves only a tiny temperature, or a caller who wants the distribution.
            return RowQuery::USUAL_COUNT;
        }
        let spare = if self.edits.is_empty() { self.cut.spare() } else { SPARE_FOR_EDITS };
        (self.cut.count() + spare).min(RowQuery::LARGEST_COUNT)
    }
}

impl Top {
    /// Fills `candidates` for the cut.
    pub(crate) fn load(&self, candidates: &mut TokenDataArray) {
        load(&self.tokens, self.temperature, candidates);
    }

    /// Writes each logit at its id in `row`, and bans every other token.
    pub(crate) fn write(&self, row: &mut [f32]) {
        row.fill(f32::NEG_INFINITY);
        for &(token, logit) in &self.tokens {
            row[token as usize] = logit;
        }
    }
}

fn load(tokens: &[(TokenId, f32)], temperature: Option<f32>, candidates: &mut TokenDataArray) {
    candidates.refill(tokens.len(), tokens.iter().copied());
    if let Some(t) = temperature {
        temperature::apply(candidates, t);
    }
}

/// By rising id.
fn raised_tokens(edits: &[Rule]) -> Vec<TokenId> {
    let mut raised = Vec::new();
    for edit in edits {
        match edit {
            Rule::LogitBias { bias } => {
                raised.extend(bias.iter().filter(|(_, value)| *value > 0.0).map(|(token, _)| token));
            }
            Rule::SequenceBias { bias } => {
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
