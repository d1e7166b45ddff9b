//! Finds a floor that everything a stage keeps must reach, so that the plain stage need see only the top of the row.

use decode_core::row::Spread;

use super::{Dense, MARGIN, only_temperature};
use crate::plain::{TOP_H_TOKENS, least_weight, mirostat, temperature};
use crate::stage::Kind;
use crate::{TokenDataArray, TokenId};

/// A weight this far below the best is zero in `f32`.
const UNDERFLOW: f64 = 105.0;

/// Not much further down, at 87, weights become denormal and coarse, so that a floor is no guide to what a stage keeps.
const COARSE_WEIGHTS: f64 = 80.0;

/// The distances that are tried in turn for holding a share of the mass. A token beyond the last weighs under 1e-13.
const RADII: [f64; 6] = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0];

/// If `steps` are only temperatures, the depth below which they leave every weight at zero.
pub(crate) fn underflow_depth(steps: &[Kind]) -> Option<f64> {
    only_temperature(steps).map(|t| UNDERFLOW * f64::from(t.max(1.0)))
}

/// The top of a row, ready for the plain stages.
pub(crate) struct Shortlist {
    /// How many of the steps have been done in making it.
    pub(crate) done: usize,
    /// The whole row's distribution, if the next step needs it.
    pub(crate) whole: Option<Spread>,
}

impl Dense<'_> {
    /// Fills `candidates` with enough of the row for `steps`, unless they need all of it.
    pub(crate) fn shortlist(
        &mut self,
        steps: &[Kind],
        mu: f32,
        found: &mut Vec<(TokenId, f32)>,
        candidates: &mut TokenDataArray,
    ) -> Option<Shortlist> {
        let mut shortlist = Shortlist { done: 0, whole: None };
        // The first step keeps nothing below `floor`, except to make up `least` tokens.
        let (floor, least) = match steps.first() {
            Some(&(Kind::TopK { k } | Kind::TopKTies { k })) => (f32::INFINITY, k),
            Some(&Kind::TopH { .. }) => (f32::INFINITY, TOP_H_TOKENS),
            Some(&Kind::Temp { t }) if t <= 0.0 => (f32::INFINITY, 1),
            Some(&Kind::MinP { p, min_keep }) => (self.at_depth(-f64::from(p).ln()), min_keep),
            Some(&Kind::TopP { p, min_keep }) => {
                let spread = *shortlist.whole.insert(self.scanned.spread(self.t));
                // Both cuts keep a top of the row, so whatever a following min-p removes need not be looked at.
                let depth = match steps.get(1) {
                    Some(&Kind::MinP { p, min_keep: ..2 }) => -f64::from(p).ln(),
                    _ => self.radius(0.0, p, spread)?,
                };
                (self.at_depth(depth), min_keep)
            }
            Some(&Kind::Typical { p, min_keep }) => {
                let spread = *shortlist.whole.insert(self.scanned.spread(self.t));
                let (centre, radius) = (spread.mean_depth(), self.radius(spread.mean_depth(), p, spread)?);
                // A radius that reaches the best token counts all of the `min_keep` best.
                (self.at_depth(centre + if min_keep > 1 { radius.max(centre) } else { radius }), min_keep)
            }
            Some(step @ (Kind::EpsilonCutoff { .. } | Kind::EtaCutoff { .. } | Kind::MirostatV2 { .. })) => {
                let spread = *shortlist.whole.insert(self.scanned.spread(self.t));
                let min_keep = match *step {
                    Kind::EpsilonCutoff { min_keep, .. } | Kind::EtaCutoff { min_keep, .. } => min_keep,
                    _ => 0,
                };
                let depth = Some(-least_weight(step, spread, mu).ln()).filter(|&depth| depth < COARSE_WEIGHTS)?;
                (self.at_depth(depth), min_keep)
            }
            Some(&Kind::Mirostat { m, .. }) => {
                self.scanned.top_k(m, found);
                let k = mirostat::count(found.iter().map(|&(_, logit)| logit / self.t), mu, self.row.len());
                (f32::INFINITY, k.max(m))
            }
            Some(&Kind::TopNSigma { n }) => {
                shortlist.done = 1;
                ((f64::from(self.scanned.max()) - f64::from(n) * self.scanned.deviation()?) as f32, 1)
            }
            _ => (self.at_depth(underflow_depth(steps)?), 0),
        };
        match steps.first() {
            Some(Kind::TopK { .. } | Kind::TopH { .. } | Kind::Mirostat { .. } | Kind::Temp { t: ..=0.0 }) => {
                self.scanned.top_k(least, found)
            }
            Some(Kind::TopNSigma { .. }) => self.scanned.at_least(floor, found),
            _ => {
                let floor = floor.min(self.scanned.floor(least));
                self.scanned.at_least(floor - self.slack(floor), found);
            }
        }
        // The plain stage would have left tokens at minus infinity, which a shortlist lacks.
        let lacks_banned = found.len() < least || matches!(steps, [Kind::Temp { .. } | Kind::TopNSigma { .. }, ..]);
        if lacks_banned && steps.iter().any(Kind::counts_banned) {
            return None;
        }
        candidates.refill(self.row.len(), found.iter().copied());
        if self.t != 1.0 {
            temperature::apply(candidates, self.t);
        }
        Some(shortlist)
    }

    /// A distance from the depth `centre` within which more than the share `p` of the mass lies.
    fn radius(&self, centre: f64, p: f32, spread: Spread) -> Option<f64> {
        let suffices = |radius: f64| {
            let band = self.at_depth(centre + radius)..=self.at_depth(centre - radius);
            self.scanned.mass(self.t, band) > (f64::from(p) + MARGIN) * spread.mass()
        };
        let mut radius = RADII.into_iter().find(|&radius| suffices(radius))?;
        // A pass over the row costs less than sorting the tokens that it rules out.
        let mut step = radius / 4.0;
        while step >= 1.0 {
            if suffices(radius - step) {
                radius -= step;
            }
            step /= 2.0;
        }
        Some(radius)
    }
}
