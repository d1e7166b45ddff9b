use crate::fast::only_temperature;
use crate::plain::Context;
use crate::scratch::{Scratch, Source};
use crate::stage::Kind;
use crate::{Error, History, Processor, Result, Row, Stage};

/// Cuts and temperatures as a [`Processor`], for beam sampling. What is cut becomes minus infinity, and the rest is
/// not normalised again.
///
/// ```
/// use token_data::{History, Processor, Stage, Warpers};
///
/// let mut warpers = Warpers::new([Stage::temp(0.5), Stage::top_k(2)])?;
/// let mut row = [-1.0, -3.0, -2.0];
/// warpers.process(History::default(), &mut row)?;
/// assert_eq!(row, [-2.0, f32::NEG_INFINITY, -4.0]);
/// # Ok::<(), decode_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Warpers {
    steps: Vec<Kind>,
    scratch: Scratch,
}

impl Warpers {
    /// Runs `stages` in order. One that tosses a coin or follows a sequence cannot serve several beams, and is refused:
    /// XTC with a probability below 1, mirostat, adaptive-p and a [`CustomStage`](crate::CustomStage).
    pub fn new(stages: impl IntoIterator<Item = Stage>) -> Result<Self> {
        let mut steps = Vec::new();
        for stage in stages {
            stage.check()?;
            let Some(step) = stage.kind().simplified() else { continue };
            if step.chance().is_some() || step.has_feedback() || matches!(step, Kind::Custom(_)) {
                return Err(Error::NotAWarper { stage: step.name() });
            }
            steps.push(step);
        }
        Ok(Self { steps, scratch: Scratch::default() })
    }

    /// Like [`new`](Self::new), for a search with `end_token_count` end tokens. So that a beam can always go on, each
    /// cut leaves at least one token more than that, and at least two. As in transformers, top-h is an exception.
    pub fn for_beams(stages: impl IntoIterator<Item = Stage>, end_token_count: usize) -> Result<Self> {
        let least = end_token_count.max(1).saturating_add(1);
        let mut warpers = Self::new(stages)?;
        for step in &mut warpers.steps {
            if let Kind::TopK { k } | Kind::TopKTies { k } = step {
                *k = least.max(*k);
            } else if let Some(min_keep) = step.min_keep_mut() {
                *min_keep = least.max(*min_keep);
            }
        }
        Ok(warpers)
    }
}

impl Processor for Warpers {
    fn process(&mut self, history: History<'_>, row: &mut [f32]) -> decode_core::Result<()> {
        match only_temperature(&self.steps) {
            // Listing would leave out the tokens whose probability rounds to zero, which a beam may still need.
            Some(t) => {
                for value in row.iter_mut().filter(|value| value.is_finite()) {
                    *value = (*value / t).clamp(f32::MIN, f32::MAX);
                }
            }
            None => {
                let context = Context { history, vocab_size: row.len(), aim: 0.0, coins: 0 };
                self.scratch.survivors(&mut self.steps, Source::Row(Row::f32(row)), context)?.write_row(row);
            }
        }
        Ok(())
    }
}
