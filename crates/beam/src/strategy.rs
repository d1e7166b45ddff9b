//! The search over a model: each beam is a node whose parent is the beam it grew from, so no cache is copied.

use std::time::Duration;

use decode_core::{FinishReason, Node, Output, Result, RowQuery, Start, Step, Strategy};

use crate::{BeamSearch, Error};

impl Strategy for BeamSearch {
    fn start(&mut self, start: Start<'_>) -> Result<()> {
        self.stepper.stopper.cap(start.room());
        let (beams, room) = (self.max_beams(), start.limits.capacity.saturating_sub(start.prompt.len()));
        let room = room.min(start.limits.tips);
        // The last token is never evaluated, so a search for one token needs no room at all.
        if self.stepper.stopper.remaining() > 1 {
            if beams > room {
                return Err(Error::ModelTooSmall { beams, room }.into());
            }
            if beams > start.limits.rows_per_step {
                return Err(decode_core::Error::TooManyRows { needed: beams, limit: start.limits.rows_per_step });
            }
        }
        self.begin(start.prompt, start.limits.vocab_size)?;
        if !self.is_finished() {
            self.nodes.push(start.root);
        }
        Ok(())
    }

    fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    fn queries<'a>(&'a self, out: &mut Vec<RowQuery<'a>>) {
        self.stepper.queries(out);
    }

    fn advance(&mut self, step: Step<'_>) -> Result<()> {
        self.step(step.rows)?;
        self.check_time(step.elapsed);
        let parents = self.nodes.len();
        for beam in &self.stepper.trie.beams {
            self.nodes.push(Node::new(beam.token, Some(self.nodes[beam.parent].id())));
        }
        self.nodes.drain(..parents);
        Ok(())
    }

    fn time_limit(&self) -> Option<Duration> {
        self.stepper.stopper.time_limit()
    }

    fn cancel(&mut self) {
        self.finish_live(FinishReason::Cancelled);
        self.nodes.clear();
    }

    fn finish(&mut self) -> Result<Output> {
        let mut output = Output::default();
        output.sequences = self.results();
        Ok(output)
    }
}
