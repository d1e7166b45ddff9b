//! An assistant's own way to read little of its output matrix: it scores groups of tokens, and then only the best.

use decode_checkpoint::{self as source, Matrix};
use decode_core::{Guesses, RowQuery, TokenId};
use rayon::prelude::*;

use super::Work;
use super::output::list;
use crate::Error;
use crate::band::Band;
use crate::blocks::Scratch;
use crate::layout::Layout;
use crate::packed::{PART, Packed};

#[derive(Debug)]
pub(super) struct Clusters {
    scores: Packed,
    /// The rows of each cluster side by side, padded to whole parts.
    output: Packed,
    tokens: Vec<Vec<TokenId>>,
    active: usize,
    width: usize,
}

impl Clusters {
    pub(super) fn load(source: &source::Clusters, output: &Matrix, layout: &mut Layout) -> Result<Self, Error> {
        let source::Clusters { scores, active, tokens } = source;
        let size = tokens.len() / scores.weight.rows();
        let tokens: Vec<Vec<TokenId>> = tokens.chunks(size).map(<[_]>::to_vec).collect();
        let rows = tokens.iter().flat_map(|cluster| cluster.iter().cycle().take(size.next_multiple_of(PART)));
        Ok(Self {
            scores: layout.sensitive(scores)?,
            output: layout.output(&output.chosen_rows(rows.map(|&token| token as usize)))?,
            tokens,
            active: *active,
            width: output.cols(),
        })
    }

    /// The best `count` tokens for each of the states in `band`.
    pub(super) fn best(&self, work: &mut Work<'_>, band: &Band, count: usize) -> Vec<Guesses> {
        let mut state = vec![0.0; self.width];
        let best = |row| {
            band.state.read_row(row, &mut state);
            self.best_after(work, &state, count)
        };
        (0..band.rows()).map(best).collect()
    }

    fn best_after(&self, work: &mut Work<'_>, state: &[f32], count: usize) -> Guesses {
        let (panels, Scratch { input, outputs: [output, ..], .. }) = (work.pass.panels, &mut *work.pass.scratch);
        input.write(|input| input.write_rows(state, self.width));
        panels.multiply(&self.scores, input, output);
        let mut scores = vec![0.0; self.tokens.len()];
        output.read_row(0, &mut scores);
        let best = RowQuery::new(0, self.active).answer(&scores);
        let chosen: Vec<usize> = best.logprobs().map(|(cluster, _)| cluster as usize).collect();

        let size = self.tokens[0].len();
        let parts = size.div_ceil(PART);
        output.reshape(1, chosen.len() * parts * PART);
        output.lines_mut().par_chunks_mut(PART / 16).enumerate().with_min_len(parts).for_each(|(index, part)| {
            panels.multiply_part(&self.output, chosen[index / parts] * parts + index % parts, input, part);
        });
        let mut logits = vec![0.0; chosen.len() * size];
        for (index, logits) in logits.chunks_exact_mut(size).enumerate() {
            output.read_columns(0, index * parts * PART, logits);
        }
        let token_at = |index: TokenId| self.tokens[chosen[index as usize / size]][index as usize % size];
        list(&logits, token_at, count, &work.weights.suppressed_tokens)
    }
}
