use decode_core::Rng;
use decode_core::row::{Peaks, argmax};

use crate::device::Top;
use crate::edit::Edits;
use crate::fast::{Dense, Proposal};
use crate::plain::{self, Context};
use crate::row::RowCopy;
use crate::stage::Kind;
use crate::{Error, Result, Row, TokenDataArray, TokenId};

/// What a token is picked from.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Row(Row<'a>),
    Top(&'a Top),
}

impl Source<'_> {
    pub(crate) fn vocab_size(self) -> usize {
        match self {
            Self::Row(row) => row.len(),
            Self::Top(top) => top.vocab_size,
        }
    }
}

/// The buffers that take a row through the stages. They carry nothing from one row to the next.
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    pub(crate) candidates: TokenDataArray,
    pub(crate) edits: Edits,
    pub(crate) peaks: Peaks,
    pub(crate) copy: RowCopy,
    found: Vec<(TokenId, f32)>,
}

impl Clone for Scratch {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Scratch {
    /// Draws a token.
    pub(crate) fn sample(
        &mut self,
        steps: &mut [Kind],
        source: Source<'_>,
        context: Context<'_>,
        rng: &mut Rng,
    ) -> Result<TokenId> {
        match self.run(steps, source, context, Some(rng))? {
            Proposal::Kept(token) => return Ok(token),
            Proposal::Borderline(token) if self.candidates.iter().any(|c| c.id == token) => return Ok(token),
            _ => {}
        }
        self.candidates.weigh();
        Ok(self.candidates[plain::pick(self.candidates.iter().map(|candidate| candidate.p), rng.uniform())?].id)
    }

    /// What `steps` leave of `source`. Tokens whose probability is zero may be missing.
    pub(crate) fn survivors(
        &mut self,
        steps: &mut [Kind],
        source: Source<'_>,
        context: Context<'_>,
    ) -> Result<&mut TokenDataArray> {
        self.run(steps, source, context, None)?;
        Ok(&mut self.candidates)
    }

    /// Leaves the survivors in `candidates`, unless `rng` is given and a draw is kept without them.
    fn run(
        &mut self,
        steps: &mut [Kind],
        source: Source<'_>,
        context: Context<'_>,
        rng: Option<&mut Rng>,
    ) -> Result<Proposal> {
        let (row, done) = match source {
            Source::Row(row) => edited(row, steps, context, &mut self.edits, &mut self.copy)?,
            Source::Top(top) if top.is_for_a_row => {
                let row = self.copy.room(top.vocab_size);
                top.write(row);
                (&*row, top.done)
            }
            Source::Top(top) => {
                top.load(&mut self.candidates);
                plain::run(&mut steps[top.done..], &mut self.candidates, top.whole, context, &mut self.edits)?;
                return Ok(Proposal::None);
            }
        };
        let steps = &mut steps[done..];
        if rng.is_some() && matches!(steps, [Kind::Temp { t: ..=0.0 }]) {
            return argmax(row).map(Proposal::Kept).ok_or(Error::NothingToPick);
        }

        let (mut proposal, mut start) = (Proposal::None, None);
        if let Some((mut dense, taken)) = Dense::new(row, self.peaks.scan(row), steps) {
            // Room for a list is made even when none is needed, so that the first row that needs one finds it.
            self.found.clear();
            self.found.reserve(row.len());
            self.candidates.refill(row.len(), std::iter::empty());
            if let Some(rng) = rng {
                proposal = dense.propose(&steps[taken..], rng);
            }
            if let Proposal::Kept(_) = proposal {
                return Ok(proposal);
            }
            let shortlist = dense.shortlist(&steps[taken..], context.aim, &mut self.found, &mut self.candidates);
            start = shortlist.map(|shortlist| (taken + shortlist.done, shortlist.whole));
        }
        if start.is_none() {
            self.candidates.load(row);
            plain::ban_nan(&mut self.candidates);
        }
        let (done, whole) = start.unwrap_or((0, None));
        plain::run(&mut steps[done..], &mut self.candidates, whole, context, &mut self.edits)?;
        Ok(proposal)
    }
}

/// The row after its mask and the edits that lead `steps`, and how many those are. It is copied only if it changes.
fn edited<'a>(
    row: Row<'a>,
    steps: &[Kind],
    context: Context<'_>,
    edits: &mut Edits,
    copy: &'a mut RowCopy,
) -> Result<(&'a [f32], usize)> {
    // The caller's own logits, for as long as no copy has been made.
    let mut untouched = row.as_slice();
    if untouched.is_none() {
        row.copy_into(copy);
    }
    let mut done = 0;
    for step in steps {
        let changes_row = match step {
            Kind::Edit(rule) => !edits.find(rule, context.history).is_empty(),
            Kind::Processor(_) => true,
            _ => break,
        };
        done += 1;
        if !changes_row {
            // Room is made now, so that the first row that does change allocates nothing.
            copy.room(row.len());
            continue;
        }
        if untouched.is_some() {
            row.copy_into(copy);
            untouched = None;
        }
        match step {
            Kind::Processor(processor) => {
                processor.apply_to_row(context.history, copy.room(row.len()), &mut edits.row)?
            }
            _ => edits.apply_to_row(copy.room(row.len())),
        }
    }
    Ok((untouched.unwrap_or_else(|| copy.room(row.len())), done))
}
