//! The part of the vocabulary that a head guesses from. The whole output matrix can be ten times the head.
//!
//! A tokenizer numbers its tokens about by their frequency, so the slice is the first rows of that matrix, and the
//! [rarer tokens that a scope has seen lately](Recent).

use decode_checkpoint::Matrix;
use decode_core::row::Peaks;
use decode_core::{Guesses, Scope, TokenId};
use rayon::prelude::*;

use super::Work;
use super::output::list;
use super::recent::{Pages, Recent};
use crate::band::Band;
use crate::blocks::Scratch;
use crate::layout::Layout;
use crate::packed::{PART, Packed};
use crate::{Error, kernels};

/// This many tokens for each number of the model's width take about as long to read as one of its layers.
const TOKENS_PER_WIDTH: usize = 12;
/// In a vocabulary this small, the first tokens are not much more frequent than the last.
const FEWEST_TOKENS: usize = 8192;
/// The best tokens of each of the model's rows that join the slice.
const BEST_PER_ROW: usize = 4;
/// The most scopes whose recent tokens are kept.
const SCOPES: usize = 16;

#[derive(Debug)]
pub(super) struct Slice {
    output: Packed,
    /// That of the head's states.
    width: usize,
    scale_and_cap: (f32, Option<f32>),
    /// The tokens below this are always in it.
    frequent: usize,
    /// `None` if those are all.
    pages: Option<Pages>,
    /// The least recently used comes first. Scopes share none, as the guesses would tell one of another's text.
    recent: Vec<(Scope, Recent)>,
    peaks: Peaks,
    best: Vec<(TokenId, f32)>,
}

impl Slice {
    /// `packed` is `matrix`, if that is the model's. A head's own can be narrower, and only its first rows are packed.
    pub(super) fn new(
        (matrix, packed): (&Matrix, Option<&Packed>),
        scale_and_cap: (f32, Option<f32>),
        model_width: usize,
        layout: &mut Layout,
        frequent: Option<usize>,
    ) -> Result<Self, Error> {
        let width = matrix.cols();
        let frequent = frequent.unwrap_or(FEWEST_TOKENS.max(TOKENS_PER_WIDTH * model_width * model_width / width));
        let frequent = frequent.min(matrix.rows()).next_multiple_of(PART).min(matrix.rows());
        let output = match packed {
            Some(packed) => packed.clone(),
            None => layout.output(&matrix.some_rows(0..frequent))?,
        };
        let pages = (frequent < matrix.rows()).then(|| Pages::new(matrix, layout)).transpose()?;
        Ok(Self {
            output,
            width,
            scale_and_cap,
            frequent,
            pages,
            recent: Vec::new(),
            peaks: Peaks::default(),
            best: Vec::new(),
        })
    }

    /// Takes in a `token` that the model has evaluated, and the best of the `row` that it gave.
    pub(super) fn note(&mut self, scope: Scope, token: TokenId, row: Option<&[f32]>) {
        if self.pages.is_none() {
            return;
        }
        self.best.clear();
        if let Some(row) = row {
            self.peaks.scan(row).top_k(BEST_PER_ROW, &mut self.best);
        }
        let tokens = self.best.iter().map(|&(token, _)| token).chain([token]);
        for token in tokens.filter(|&token| token as usize >= self.frequent) {
            recent_in(&mut self.recent, scope).add(token);
        }
    }

    /// The best `count` tokens for each of the states in `band`.
    pub(super) fn best(&mut self, work: &mut Work<'_>, band: &Band, count: usize) -> Result<Vec<Guesses>, Error> {
        let scopes: Vec<Scope> = band.slots.iter().map(|&slot| work.table.scope(slot)).collect();
        let mut guesses = vec![Guesses::new(); band.rows()];
        for (first, &scope) in scopes.iter().enumerate().filter(|&(row, scope)| !scopes[..row].contains(scope)) {
            let rows: Vec<usize> = (first..band.rows()).filter(|&row| scopes[row] == scope).collect();
            let mut states = vec![0.0; rows.len() * self.width];
            for (&row, state) in rows.iter().zip(states.chunks_exact_mut(self.width)) {
                band.state.read_row(row, state);
            }
            for (row, best) in rows.into_iter().zip(self.best_in_scope(work, scope, &states, count)?) {
                guesses[row] = best;
            }
        }
        Ok(guesses)
    }

    fn best_in_scope(
        &mut self,
        work: &mut Work<'_>,
        scope: Scope,
        states: &[f32],
        count: usize,
    ) -> Result<Vec<Guesses>, Error> {
        let (weights, Scratch { input, outputs: [output, ..], .. }) = (work.weights, &mut *work.pass.scratch);
        let recent = recent_in(&mut self.recent, scope);
        if let Some(pages) = &self.pages {
            recent.pack(pages)?;
        }
        let (rows, width) = (states.len() / self.width, self.frequent + recent.tokens().len());
        input.write(|input| input.write_rows(states, self.width));
        output.reshape(rows, width);
        let (scale, cap) = self.scale_and_cap;
        output.lines_mut().par_chunks_mut(PART / 16 * rows).enumerate().for_each(|(index, part)| {
            match (&self.pages, index.checked_sub(self.frequent.div_ceil(PART))) {
                (Some(pages), Some(page)) => recent.multiply(pages, page, input, part),
                _ => weights.panels.multiply_part(&self.output, index, input, part),
            }
            kernels::scale_and_cap(weights.panels.level(), part, scale, cap);
        });

        let token_at =
            |index: TokenId| (index as usize).checked_sub(self.frequent).map_or(index, |at| recent.tokens()[at]);
        let best = |row: usize| {
            let mut logits = vec![0.0; width];
            output.read_row(row, &mut logits);
            list(&logits, token_at, count, &weights.suppressed_tokens)
        };
        Ok((0..rows).into_par_iter().map(best).collect())
    }
}

/// The recent tokens of `scope`, which becomes the last used.
fn recent_in(all: &mut Vec<(Scope, Recent)>, scope: Scope) -> &mut Recent {
    let known = all.iter().rposition(|&(known, _)| known == scope).map(|index| all.remove(index));
    if all.len() == SCOPES {
        all.remove(0);
    }
    all.push(known.unwrap_or((scope, Recent::default())));
    let last = all.len() - 1;
    &mut all[last].1
}
