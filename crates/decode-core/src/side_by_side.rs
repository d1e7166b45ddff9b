use std::time::Duration;

use crate::decoder::{gather_queries, row_count};
use crate::model::Share;
use crate::{DraftStats, Error, HeadLevel, Node, NodeId, Output, Result, RowQuery, Sequence, Start, Step, Strategy};

/// Several strategies that continue one prompt, which is evaluated once. Use it to draw several samples.
///
/// Each gives what it would give alone, and the sequences come back in the strategies' order. Only the first one's text
/// is [committed](Strategy::committed) on the way.
#[derive(Debug)]
pub struct SideBySide<S> {
    strategies: Vec<S>,
    nodes: Vec<Node>,
    head_nodes: Vec<Node>,
    /// Until the first step they all have the same node, the root.
    is_at_root: bool,
}

impl<S: Strategy> SideBySide<S> {
    /// Each of `strategies` must begin with the root alone, as [`Plain`](crate::Plain) and speculation do.
    pub fn new(strategies: impl IntoIterator<Item = S>) -> Self {
        Self {
            strategies: strategies.into_iter().collect(),
            nodes: Vec::new(),
            head_nodes: Vec::new(),
            is_at_root: true,
        }
    }

    /// The strategies, to see what each has committed.
    pub fn strategies(&self) -> &[S] {
        &self.strategies
    }

    fn gather_nodes(&mut self) {
        self.nodes.clear();
        self.nodes.extend(self.strategies.iter().flat_map(S::nodes));
        self.head_nodes.clear();
        self.head_nodes.extend(self.strategies.iter().flat_map(S::head_nodes));
    }
}

impl<S: Strategy> Strategy for SideBySide<S> {
    fn start(&mut self, start: Start<'_>) -> Result<()> {
        for strategy in &mut self.strategies {
            strategy.start(start)?;
            match strategy.nodes() {
                [] => {}
                [root] => self.nodes = vec![*root],
                _ => return Err(Error::other("a strategy that runs beside others must begin with the root alone")),
            }
        }
        Ok(())
    }

    fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    fn queries<'a>(&'a self, out: &mut Vec<RowQuery<'a>>) {
        let mut first_row = 0;
        for strategy in &self.strategies {
            gather_queries(strategy, first_row, out);
            if !self.is_at_root {
                first_row += row_count(strategy.nodes());
            }
        }
    }

    fn advance(&mut self, mut step: Step<'_>) -> Result<()> {
        let mut running: Vec<_> = self.strategies.iter_mut().filter(|strategy| !strategy.nodes().is_empty()).collect();
        // Drafts are sized by how many sequences share the model.
        step.requests += running.len().saturating_sub(1);
        let mut first_row = 0;
        for strategy in &mut running {
            let range = first_row..first_row + row_count(strategy.nodes());
            if !self.is_at_root {
                first_row = range.end;
            }
            let step = step.reborrow();
            strategy.advance(Step { rows: &mut Share { rows: step.rows, range }, ..step })?;
        }
        self.is_at_root = false;
        self.gather_nodes();
        Ok(())
    }

    fn head_nodes(&self) -> &[Node] {
        &self.head_nodes
    }

    fn take_guesses(&mut self, mut level: HeadLevel<'_>) -> Result<()> {
        for strategy in self.strategies.iter_mut().filter(|strategy| !strategy.head_nodes().is_empty()) {
            strategy.take_guesses(level.split_off(strategy.head_nodes().len())?)?;
        }
        self.gather_nodes();
        Ok(())
    }

    fn committed(&self) -> Option<&Sequence> {
        self.strategies.first()?.committed()
    }

    /// The newest tip, since those of sequences that ended earlier are no longer held.
    fn tip(&self) -> Option<NodeId> {
        self.strategies.iter().filter_map(S::tip).max()
    }

    /// The longest of their limits, if each has one.
    fn time_limit(&self) -> Option<Duration> {
        self.strategies.iter().try_fold(Duration::ZERO, |longest, strategy| Some(longest.max(strategy.time_limit()?)))
    }

    fn cancel(&mut self) {
        for strategy in &mut self.strategies {
            strategy.cancel();
        }
        self.nodes.clear();
        self.head_nodes.clear();
    }

    fn finish(&mut self) -> Result<Output> {
        let mut all = Output::default();
        for strategy in &mut self.strategies {
            let output = strategy.finish()?;
            all.sequences.extend(output.sequences);
            all.stats.drafting += output.stats.drafting;
            if let Some(drafts) = &output.stats.drafts {
                all.stats.drafts.get_or_insert_with(DraftStats::default).add(drafts);
            }
        }
        Ok(all)
    }
}
