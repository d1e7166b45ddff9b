//! Draws from the whole row, then asks whether the chain would have kept the token. Nothing is listed or sorted.

use decode_core::row::Spread;
use decode_core::{Draw, Rng};

use super::{Dense, MARGIN, only_temperature};
use crate::TokenId;
use crate::stage::Kind;

/// Past this, logits over the temperature are so coarse that dividing once and dividing twice differ.
const LARGEST_TEMPERED: f32 = 1024.0;

/// Whether a row whose largest logit is `max` is drawn from by rejection, when all its temperatures multiply to `t`.
pub(crate) fn can_draw(max: f32, t: f32) -> bool {
    t.is_normal() && (max / t).abs() < LARGEST_TEMPERED
}

/// What came of drawing by rejection.
pub(crate) enum Proposal {
    /// The chain keeps this token, so it is the draw.
    Kept(TokenId),
    /// The token lies at the very edge of a cut. It is the draw if the list of survivors holds it.
    Borderline(TokenId),
    /// Draw from the list of survivors.
    None,
}

impl Dense<'_> {
    pub(crate) fn propose(&mut self, steps: &[Kind], rng: &mut Rng) -> Proposal {
        let (cut, later) = match steps {
            [cut @ (Kind::MinP { min_keep: ..2, .. } | Kind::TopP { min_keep: ..2, .. }), later @ ..] => {
                (Some(cut), later)
            }
            // Typical's rejections cannot narrow the next try, so it must keep a good share.
            [cut @ Kind::Typical { p: 0.5.., min_keep: ..2 }, later @ ..] => (Some(cut), later),
            _ => (None, steps),
        };
        let max = self.scanned.max();
        let Some(t) = only_temperature(later).map(|t| t * self.t).filter(|&t| can_draw(max, t)) else {
            return Proposal::None;
        };

        let mut floor = match cut {
            Some(&Kind::MinP { p, .. }) => self.at_depth(-f64::from(p).ln()),
            _ => f32::MIN,
        };
        floor -= self.slack(floor);
        let mut whole = None;
        // Stopping at any point keeps the draw exact.
        for _ in 0..Draw::TRIES {
            let Some(token) = self.scanned.draw(t, floor, rng) else { break };
            let logit = self.row[token as usize];
            let kept = match cut {
                Some(&Kind::MinP { p, .. }) => Some(logit / self.t >= max / self.t + p.ln()),
                Some(&Kind::TopP { p, .. }) => self.within(token as usize, max, p, &mut whole),
                Some(&Kind::Typical { p, .. }) => {
                    let centre = whole.get_or_insert_with(|| self.scanned.spread(self.t)).mean_depth();
                    self.within(token as usize, self.at_depth(centre), p, &mut whole)
                }
                _ => Some(true),
            };
            match kept {
                Some(true) => return Proposal::Kept(token),
                None => return Proposal::Borderline(token),
                // Every cut but typical, which can drop the best tokens, also drops whatever is lower.
                Some(false) if !matches!(cut, Some(Kind::Typical { .. })) => floor = logit,
                Some(false) => {}
            }
        }
        Proposal::None
    }

    /// Whether the tokens that come before `token` in nearness to `centre` hold less than the share `p`, unless that is
    /// too close to call.
    fn within(&self, token: usize, centre: f32, p: f32, whole: &mut Option<Spread>) -> Option<bool> {
        let logit = self.row[token];
        let (distance, slack, p) = ((logit - centre).abs(), self.slack(logit), f64::from(p));
        let weight = f64::from((logit / self.t - self.scanned.max() / self.t).exp());
        let mass_within = |radius: f32| self.scanned.mass(self.t, centre - radius..=centre + radius);

        // The whole mass is at least `with_ties`, which settles most draws without a pass over the row.
        let with_ties = mass_within(distance + slack);
        if with_ties - weight < (p - MARGIN) * with_ties {
            return Some(true);
        }
        let mass = whole.get_or_insert_with(|| self.scanned.spread(self.t)).mass();
        let (surely_less, surely_more) = ((p - MARGIN) * mass, (p + MARGIN) * mass);
        if with_ties - weight < surely_less {
            return Some(true);
        }
        let without_ties = mass_within(distance - slack);
        if without_ties > surely_more {
            return Some(false);
        }
        // The cut runs through the ties, which go by id.
        let tied = |logits: &[f32]| weight * logits.iter().filter(|&&other| other == logit).count() as f64;
        if with_ties - tied(&self.row[token..]) < surely_less {
            return Some(true);
        }
        (without_ties + tied(&self.row[..token]) > surely_more).then_some(false)
    }
}
