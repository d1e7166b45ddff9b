//! Each stage as its rule reads, on an array of candidates.

mod adaptive_p;
pub(crate) mod cuts;
pub(crate) mod mirostat;
pub(crate) mod temperature;

pub(crate) use cuts::TOP_H_TOKENS;
use decode_core::row::Spread;

use crate::edit::Edits;
use crate::stage::Kind;
use crate::{Error, History, Result, TokenDataArray};

/// What the stages may depend on besides the candidates.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) history: History<'a>,
    pub(crate) vocab_size: usize,
    /// What a last stage with feedback aims at: mirostat's `mu`, or adaptive-p's probability.
    pub(crate) aim: f32,
    /// One bit for each stage that runs by chance, from the lowest: whether it does.
    pub(crate) coins: u32,
}

/// Runs `steps` on candidates that hold no NaN.
///
/// If the candidates are only the top of a row, enough of it for the first step, `whole` describes all of it.
pub(crate) fn run(
    steps: &mut [Kind],
    candidates: &mut TokenDataArray,
    mut whole: Option<Spread>,
    mut context: Context<'_>,
    edits: &mut Edits,
) -> Result<()> {
    for step in steps {
        let whole = whole.take();
        if step.chance().is_some() {
            let runs = context.coins & 1 == 1;
            context.coins >>= 1;
            if !runs {
                continue;
            }
        }
        match *step {
            Kind::Edit(ref rule) => edits.find(rule, context.history).apply_to_candidates(candidates),
            Kind::TopK { k } => cuts::top_k(candidates, k),
            Kind::TopKTies { k } => cuts::top_k_ties(candidates, k),
            Kind::TopP { p, min_keep } => cuts::top_p(candidates, whole, p, min_keep),
            Kind::MinP { p, min_keep } => cuts::min_p(candidates, p, min_keep),
            Kind::Typical { p, min_keep } => cuts::typical(candidates, whole, p, min_keep),
            Kind::TopNSigma { n } => cuts::top_n_sigma(candidates, n),
            Kind::TopH { h } => cuts::top_h(candidates, h),
            Kind::EpsilonCutoff { min_keep, .. } | Kind::EtaCutoff { min_keep, .. } => {
                let spread = weigh(candidates, whole);
                cuts::by_weight(candidates, least_weight(step, spread, context.aim), min_keep);
            }
            Kind::Xtc { threshold, min_keep, .. } => cuts::xtc(candidates, threshold, min_keep),
            Kind::Temp { t } => temperature::apply(candidates, t),
            Kind::TempExt { t, delta, exponent } => {
                let entropy = weigh(candidates, whole).entropy();
                let t = temperature::dynamic(t, delta, exponent, entropy, candidates.len());
                temperature::apply(candidates, t);
            }
            Kind::Mirostat { m, .. } => {
                let best = cuts::best(candidates, m).iter().map(|candidate| candidate.logit);
                let k = mirostat::count(best, context.aim, context.vocab_size);
                cuts::top_k(candidates, k);
            }
            Kind::MirostatV2 { .. } => {
                let least = least_weight(step, weigh(candidates, whole), context.aim);
                cuts::top_k(candidates, candidates.iter().filter(|c| f64::from(c.p) >= least).count().max(1));
            }
            Kind::AdaptiveP { .. } => adaptive_p::apply(candidates, context.aim),
            Kind::Processor(ref processor) => {
                processor.apply_to_candidates(context.history, candidates, context.vocab_size, &mut edits.row)?;
            }
            Kind::Custom(ref mut stage) => {
                let outcome = stage.apply(context.history, candidates);
                outcome.map_err(|cause| Error::Custom { stage: stage.name(), cause: cause.into() })?;
                ban_nan(candidates);
            }
        }
    }
    Ok(())
}

pub(crate) fn ban_nan(candidates: &mut TokenDataArray) {
    for candidate in candidates.as_mut_slice() {
        candidate.logit = candidate.logit.max(f32::NEG_INFINITY);
    }
}

/// For the stages that keep what is likely enough, the least weight that stays.
pub(crate) fn least_weight(step: &Kind, spread: Spread, mu: f32) -> f64 {
    let probability = match *step {
        Kind::EpsilonCutoff { epsilon, .. } => epsilon,
        Kind::EtaCutoff { epsilon, .. } => epsilon.min(epsilon.sqrt() * (-spread.entropy() as f32).exp()),
        Kind::MirostatV2 { .. } => (-mu).exp2(),
        _ => 0.0,
    };
    // Rounding to a weight's own precision lets one token in ten reach a bound of 0.1.
    f64::from((f64::from(probability) * spread.mass()) as f32)
}

/// Sets each `p` to the candidate's weight, and describes the distribution.
fn weigh(candidates: &mut TokenDataArray, whole: Option<Spread>) -> Spread {
    let mass = candidates.weigh();
    whole.unwrap_or_else(|| {
        let max = candidates.max_logit();
        let depths = candidates.iter().filter(|c| c.p > 0.0).map(|c| f64::from(c.p) * f64::from(c.depth(max)));
        Spread::new(mass, depths.sum::<f64>() / mass.max(1.0))
    })
}

/// The index of the candidate that `uniform`, in `[0, 1)`, falls on when each takes a share `p`.
pub(crate) fn pick(shares: impl Iterator<Item = f32> + Clone, uniform: f64) -> Result<usize> {
    let mut left = uniform * shares.clone().map(f64::from).sum::<f64>();
    let mut picked = None;
    for (index, share) in shares.enumerate().filter(|&(_, share)| share > 0.0) {
        picked = Some(index);
        left -= f64::from(share);
        if left < 0.0 {
            break;
        }
    }
    picked.ok_or(Error::NothingToPick)
}
