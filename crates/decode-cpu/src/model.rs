use std::fmt;

use decode_checkpoint::Checkpoint;
use decode_core::{Limits, Model, Node, NodeId, NodeTable, RowBuffer, Rows, SimdLevel};

use crate::Error;
use crate::forward::{Forward, PASS_ROWS};
use crate::threads::Threads;
use crate::weights::Weights;

/// How to run a [`CpuModel`].
#[derive(Clone, Debug, Default)]
pub struct CpuOptions {
    threads: Option<usize>,
}

impl CpuOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs on this many threads, from 1 to 1,024. The default is one per available core.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }
}

/// A checkpoint's weights and one KV cache, on the CPU.
pub struct CpuModel {
    weights: Weights,
    forward: Forward,
    threads: Threads,
    table: NodeTable,
    states: Vec<f32>,
    rows: RowBuffer,
}

impl CpuModel {
    /// Reads the weights into memory, with the default options.
    pub fn load(checkpoint: &Checkpoint) -> Result<Self, Error> {
        Self::load_with(checkpoint, &CpuOptions::new())
    }

    /// Reads the weights into memory.
    pub fn load_with(checkpoint: &Checkpoint, options: &CpuOptions) -> Result<Self, Error> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let mut threads = Threads::new(options.threads.unwrap_or_else(cores))?;
        let (architecture, level) = (checkpoint.architecture(), SimdLevel::current().into());
        let weights = threads.run(|| Weights::load(architecture, level))?;
        let limits = Limits::new(architecture.vocab_size).context(architecture.context).shape_independent(true);
        let (forward, table) = (Forward::new(&weights), NodeTable::new(limits));
        Ok(Self { weights, forward, threads, table, states: Vec::new(), rows: RowBuffer::default() })
    }

    /// The memory that the KV cache takes now.
    pub fn cache_bytes(&self) -> usize {
        self.forward.cache.bytes()
    }
}

impl Model for CpuModel {
    fn limits(&self) -> Limits {
        self.table.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> decode_core::Result<&mut dyn Rows> {
        let Self { weights, forward, threads, table, states, rows } = self;
        let slots = table.extend(nodes)?.to_vec();
        forward.cache.occupy(&slots).inspect_err(|_| table.undo(nodes))?;
        let wanted: Vec<_> = nodes.iter().map(Node::wants_row).collect();
        let vocab_size = table.limits().vocab_size;
        threads.run(|| {
            states.clear();
            for (slots, wanted) in slots.chunks(PASS_ROWS).zip(wanted.chunks(PASS_ROWS)) {
                forward.layers(weights, table, slots, wanted, states);
            }
            let logits = rows.reset(states.len() / weights.hidden, vocab_size).chunks_mut(PASS_ROWS * vocab_size);
            for (states, logits) in states.chunks(PASS_ROWS * weights.hidden).zip(logits) {
                forward.head(weights, states, logits);
            }
        });
        Ok(rows)
    }

    fn retain(&mut self, tips: &[NodeId]) -> decode_core::Result<()> {
        self.forward.cache.release(self.table.retain(tips)?);
        Ok(())
    }
}

impl fmt::Debug for CpuModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CpuModel")
            .field("limits", &self.limits())
            .field("held", &self.table.len())
            .finish_non_exhaustive()
    }
}
