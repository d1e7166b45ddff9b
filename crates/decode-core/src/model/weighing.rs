//! What a sampler needs of a whole row, as work that a device can do: a sum, and a draw.

use crate::row::{Peaks, Scanned};
use crate::{Rng, TokenId, TokenMask};

/// What a penalty, a bias or a ban does to one logit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogitChange {
    /// Divides a positive logit and multiplies any other.
    pub repeat: f32,
    /// Is then subtracted.
    pub loss: f32,
}

impl LogitChange {
    /// Only an infinite loss can make a finite logit infinite, and nothing lifts a ban.
    #[inline]
    pub fn apply(&self, logit: f32) -> f32 {
        let changed = if logit > 0.0 { logit / self.repeat } else { logit * self.repeat } - self.loss;
        match changed {
            _ if changed.is_nan() => f32::NEG_INFINITY,
            _ if logit.is_finite() && self.loss.is_finite() => changed.clamp(f32::MIN, f32::MAX),
            _ => changed,
        }
    }
}

/// Asks for the total weight of a row after a [query's](crate::RowQuery::weighed) mask and some changes, and perhaps for
/// a draw from it. A token weighs `exp((logit - max) / temperature)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Weighing {
    /// By rising id. Those of one token apply in their order.
    pub changes: Vec<(TokenId, LogitChange)>,
    /// Above 0.
    pub temperature: f32,
    /// The draw to make, if any.
    pub draw: Option<Draw>,
}

/// A [`Scanned::draw`] with the generator of `seed`. While its token lies outside `top_p`, it is made again, with that
/// token's logit as the floor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Draw {
    /// For [`Rng::new`].
    pub seed: u64,
    /// That of the draw, which need not be that of the weights.
    pub temperature: f32,
    /// A token stays if those that rank above it hold less than this share of the total weight.
    pub top_p: Option<f32>,
}

impl Draw {
    /// The most draws that are made. After so many, listing the tokens that stay is the better bet.
    pub const TRIES: usize = 8;
}

/// The answer to a [`Weighing`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weighed {
    /// The largest logit after the mask and the changes. It is finite.
    pub max: f32,
    /// The total weight, to within the [error](Weighing::sum_error) of a sum.
    pub sum: f32,
    /// The token of the draw, with its logit before any change. There is none if rounding could decide the draw.
    pub drawn: Option<(TokenId, f32)>,
}

impl Weighing {
    /// The [tolerance](Self::tolerance) is the first of these, plus the second times `|max| / temperature`.
    pub const TOLERANCE: [f32; 2] = [1e-4, 4e-6];

    /// How close a call on top-p must be for a draw to give no token, as a share of the total weight. Logits that are
    /// within this many temperatures of each other may also be rounded into a tie.
    pub fn tolerance(&self, max: f32) -> f32 {
        Self::TOLERANCE[0] + Self::TOLERANCE[1] * (max / self.temperature).abs()
    }

    /// The share by which a device's total weight may differ from the host's, which rounds each logit over the temperature.
    pub fn sum_error(&self, max: f32) -> f32 {
        2e-5 + 2.5e-7 * (max / self.temperature).abs()
    }

    /// Whether an answer to this serves `other` too.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let is_same_row = self.temperature == other.temperature && self.changes == other.changes;
        is_same_row && (other.draw.is_none() || self.draw == other.draw)
    }

    /// Works out the answer on the host. There is none unless the largest logit over the temperature is finite.
    pub(super) fn answer(&self, logits: &[f32], mask: Option<&TokenMask>) -> Option<Weighed> {
        let mut row = logits.to_vec();
        if let Some(mask) = mask {
            mask.apply(&mut row);
        }
        for (token, change) in &self.changes {
            if let Some(logit) = row.get_mut(*token as usize) {
                *logit = change.apply(*logit);
            }
        }
        let mut peaks = Peaks::default();
        let mut scanned = peaks.scan(&row);
        let max = Some(scanned.max()).filter(|max| self.temperature > 0.0 && (max / self.temperature).is_finite())?;
        let sum = scanned.spread(self.temperature).mass() as f32;
        let token = self.draw.and_then(|draw| self.draw_from(&row, &mut scanned, sum, draw));
        Some(Weighed { max, sum, drawn: token.map(|token| (token, logits[token as usize])) })
    }

    fn draw_from(&self, row: &[f32], scanned: &mut Scanned<'_>, sum: f32, draw: Draw) -> Option<TokenId> {
        let (mut rng, mut floor) = (Rng::new(draw.seed), f32::MIN);
        let tolerance = self.tolerance(scanned.max());
        for _ in 0..Draw::TRIES {
            let token = scanned.draw(draw.temperature, floor, &mut rng)?;
            let Some(p) = draw.top_p else { return Some(token) };
            let (surely, perhaps) = self.weight_above(row, scanned.max(), token as usize);
            if surely + perhaps < f64::from((p - tolerance) * sum) {
                return Some(token);
            }
            if surely <= f64::from((p + tolerance) * sum) {
                return None;
            }
            floor = row[token as usize];
        }
        None
    }

    /// The weight of the tokens that surely rank above `token`, and of those that are too near it to tell.
    fn weight_above(&self, row: &[f32], max: f32, token: usize) -> (f64, f64) {
        let (own, blur) = (row[token], self.tolerance(max) * self.temperature);
        let (mut surely, mut perhaps) = (0.0, 0.0);
        for (other, &logit) in row.iter().enumerate().filter(|&(_, &logit)| logit >= own - blur) {
            let weight = f64::from(((logit - max) / self.temperature).exp());
            if logit > own + blur || (logit == own && other < token) {
                surely += weight;
            } else if logit != own {
                perhaps += weight;
            }
        }
        (surely, perhaps)
    }
}
