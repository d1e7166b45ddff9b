use std::fmt;

use crate::{Limits, Model, Node, NodeId, NodeTable, Result, RowBuffer, Rows, Span, TokenId};

/// A [`Model`] made of a function from a whole sequence to the logits after it. It is called once per row.
pub struct FnModel<F> {
    logits: F,
    table: NodeTable,
    rows: RowBuffer,
    path: Vec<TokenId>,
}

impl<F: FnMut(&[TokenId]) -> Result<Vec<f32>>> FnModel<F> {
    /// A model with rows of `vocab_size` logits. Each row costs a call, so speculation stays off.
    pub fn new(vocab_size: usize, logits: F) -> Self {
        Self::with_limits(Limits::new(vocab_size).span(Span::LastRow).shape_independent(true), logits)
    }

    /// A model that states, and enforces, these limits.
    pub fn with_limits(limits: Limits, logits: F) -> Self {
        Self { logits, table: NodeTable::new(limits), rows: RowBuffer::default(), path: Vec::new() }
    }

    /// The nodes that it holds.
    pub fn table(&self) -> &NodeTable {
        &self.table
    }

    fn evaluate(&mut self, nodes: &[Node]) -> Result<()> {
        let wanted = nodes.iter().filter(|node| node.wants_row());
        self.rows.reset(wanted.clone().count(), self.table.limits().vocab_size);
        for (index, node) in wanted.enumerate() {
            self.table.path(self.table.slot(node.id())?, &mut self.path);
            self.rows.set(index, &(self.logits)(&self.path)?)?;
        }
        Ok(())
    }
}

impl<F: FnMut(&[TokenId]) -> Result<Vec<f32>>> Model for FnModel<F> {
    fn limits(&self) -> Limits {
        self.table.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
        self.table.extend(nodes)?;
        self.evaluate(nodes).inspect_err(|_| self.table.undo(nodes))?;
        Ok(&mut self.rows)
    }

    fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
        self.table.retain(tips).map(drop)
    }
}

impl<F> fmt::Debug for FnModel<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FnModel").field("limits", &self.table.limits()).finish_non_exhaustive()
    }
}
