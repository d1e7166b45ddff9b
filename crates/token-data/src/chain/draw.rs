//! Takes a row through a chain's steps, to draw from it or to list its distribution.

use decode_core::Rng;

use super::Chain;
use super::feedback::Offer;
use crate::plain::{self, Context};
use crate::scratch::Source;
use crate::stage::Kind;
use crate::{Error, Result, TokenId};

impl Chain {
    /// A generator for one token, and how its coins fall. However many draws a token needs, it costs the chain one.
    pub(super) fn toss(&mut self) -> (Rng, u32) {
        let mut rng = Rng::new(self.rng.next_u64());
        let mut coins = 0;
        for (bit, chance) in self.steps.iter().filter_map(Kind::chance).enumerate() {
            coins |= u32::from(rng.uniform() < chance) << bit;
        }
        (rng, coins)
    }

    pub(super) fn sample_from(&mut self, source: Source<'_>) -> Result<TokenId> {
        let (mut rng, coins) = self.toss();
        if self.feedback.is_none() {
            let context = Context { history: self.recent.history(), vocab_size: source.vocab_size(), aim: 0.0, coins };
            return self.scratch.lend(|scratch| scratch.sample(&mut self.steps, source, context, &mut rng));
        }
        self.offer(source)?;
        let chances = &self.offered.chances;
        Ok(chances[plain::pick(chances.iter().map(|&(_, chance)| chance), rng.uniform())?].0)
    }

    pub(super) fn distribution_from(&mut self, source: Source<'_>, out: &mut Vec<(TokenId, f32)>) -> Result<()> {
        if self.feedback.is_none() {
            return self.list_into(source, out);
        }
        self.offer(source)?;
        out.clone_from(&self.offered.chances);
        Ok(())
    }

    /// Lists `source` as the one that the next token comes from.
    fn offer(&mut self, source: Source<'_>) -> Result<()> {
        let mut offer = self.empty_offer();
        offer.chances.reserve(source.vocab_size());
        self.list(source, &mut offer)?;
        self.offered = offer;
        Ok(())
    }

    /// Withdraws the last offer, and returns its storage or a spare one's.
    pub(super) fn empty_offer(&mut self) -> Offer {
        let own = std::mem::replace(&mut self.offered, Offer::new(self.feedback));
        let mut offer = if own.has_storage() { own } else { self.spare_offers.take().unwrap_or(own) };
        offer.clear();
        offer
    }

    /// Lists `source` straight into `out`, and leaves what was offered as it is.
    pub(super) fn list_into(&mut self, source: Source<'_>, out: &mut Vec<(TokenId, f32)>) -> Result<()> {
        let mut offer = Offer::chances_only(std::mem::take(out));
        let outcome = self.list(source, &mut offer);
        *out = offer.chances;
        outcome
    }

    fn list(&mut self, source: Source<'_>, out: &mut Offer) -> Result<()> {
        out.clear();
        let outcomes = 1 << self.steps.iter().filter_map(Kind::chance).count();
        for coins in 0..outcomes {
            let chances = self.steps.iter().filter_map(Kind::chance).enumerate();
            let share: f64 = chances.map(|(bit, p)| if coins >> bit & 1 == 1 { p } else { 1.0 - p }).product();
            let (history, aim) = (self.recent.history(), self.feedback.aim());
            let context = Context { history, vocab_size: source.vocab_size(), aim, coins };
            self.scratch.lend(|scratch| {
                let survivors = scratch.survivors(&mut self.steps, source, context)?;
                if survivors.max_logit() == f32::NEG_INFINITY {
                    return Err(Error::NothingToPick);
                }
                out.add(survivors, share as f32, source.vocab_size());
                Ok(())
            })?;
        }
        if outcomes > 1 {
            out.merge();
        }
        Ok(())
    }
}
