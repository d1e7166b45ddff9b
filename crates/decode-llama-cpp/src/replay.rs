use decode_core::{Limits, LinearModel, Result, Rollback, Rows, Span, TokenId};

use crate::context::Context;

/// A model whose state cannot go back, such as a recurrent one. It holds one sequence, and starts it again to branch.
#[derive(Debug)]
pub(crate) struct Replay(pub(crate) Context);

impl LinearModel for Replay {
    fn limits(&self) -> Limits {
        self.0.limits.rollback(Rollback::Replay).span(Span::LastRow).tips(usize::MAX).capacity(usize::MAX)
    }

    fn forward(&mut self, tokens: &[TokenId], position: usize) -> Result<Vec<f32>> {
        let last = position + tokens.len() - 1;
        self.0.evaluate(
            tokens.iter().zip(position..).map(|(&token, position)| (token, position, &[0][..], position == last)),
        )?;
        Ok(self.0.row(0)?.to_vec())
    }

    fn clear(&mut self) -> Result<()> {
        self.0.truncate(0, 0);
        Ok(())
    }
}
