//! Shortcuts on a dense row that give what the plain stages would, without a candidate for every token.

mod rejection;
mod shortlist;

use decode_core::row::Scanned;
pub(crate) use rejection::{Proposal, can_draw};
pub(crate) use shortlist::underflow_depth;

use crate::plain::temperature;
use crate::stage::Kind;

/// A scanned row with a finite maximum, and a temperature that has not been applied to it yet.
pub(crate) struct Dense<'a> {
    row: &'a [f32],
    scanned: Scanned<'a>,
    t: f32,
}

impl<'a> Dense<'a> {
    /// Takes over the first of `steps` if it is a temperature, and returns how many it took.
    pub(crate) fn new(row: &'a [f32], scanned: Scanned<'a>, steps: &[Kind]) -> Option<(Self, usize)> {
        let max = Some(scanned.max()).filter(|max| max.is_finite())?;
        let t = match steps.first() {
            Some(&Kind::Temp { t }) => Some(t),
            Some(&Kind::TempExt { t, delta, exponent }) => {
                Some(temperature::dynamic(t, delta, exponent, scanned.spread(1.0).entropy(), row.len()))
            }
            _ => None,
        };
        let t = t.filter(|&t| t > 0.0 && (max / t).is_finite());
        Some((Self { row, scanned, t: t.unwrap_or(1.0) }, usize::from(t.is_some())))
    }

    /// The raw logit that lies `depth` below the maximum once the temperature is applied.
    fn at_depth(&self, depth: f64) -> f32 {
        at_depth(self.scanned.max(), self.t, depth)
    }

    /// More than rounding can move a raw logit near `logit` by, on its way through the plain stages.
    fn slack(&self, logit: f32) -> f32 {
        slack(logit, self.scanned.max(), self.t)
    }
}

fn at_depth(max: f32, t: f32, depth: f64) -> f32 {
    (f64::from(max) - f64::from(t) * depth) as f32
}

fn slack(logit: f32, max: f32, t: f32) -> f32 {
    (logit.abs() + max.abs()) * LOGIT_ROUNDING + t * DEPTH_ROUNDING
}

/// Whether a cut at `depth` passes over `logit` and all below it, in a row whose largest is `max`.
pub(crate) fn is_surely_below(logit: f32, max: f32, t: f32, depth: f64) -> bool {
    let floor = at_depth(max, t, depth);
    logit == f32::NEG_INFINITY || logit < floor - slack(floor, max, t)
}

/// Eight times the precision of an `f32`, for the few divisions and subtractions that a logit goes through.
const LOGIT_ROUNDING: f32 = 1e-6;

/// More than the error of a depth that has been through an exponential and a logarithm.
const DEPTH_ROUNDING: f32 = 1e-5;

/// More than the share of the mass by which a SIMD sum and a plain one can differ.
const MARGIN: f64 = 1e-5;

/// What `steps` divide the logits by, if that is all they do.
pub(crate) fn only_temperature(steps: &[Kind]) -> Option<f32> {
    steps.iter().try_fold(1.0, |product, step| match *step {
        Kind::Temp { t } if t > 0.0 => Some(product * t).filter(|product: &f32| product.is_normal()),
        _ => None,
    })
}
