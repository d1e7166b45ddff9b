use std::fmt;

use decode_checkpoint::Checkpoint;
use decode_core::{Limits, Model, Node, NodeId, NodeTable, Rows};

use crate::activations::PASS_ROWS;
use crate::forward::Forward;
use crate::logits::Logits;
use crate::threads::Threads;
use crate::weights::Weights;
use crate::{CacheType, CpuOptions, Error, InstructionSet, memory};

/// By default the cache may take a half of the free memory, and a call's logits a quarter. The rest is for a pass's
/// buffers and for the caller.
const CACHE_DIVISOR: usize = 2;
const LOGITS_DIVISOR: usize = 4;

/// A checkpoint's weights and one KV cache, on the CPU.
pub struct CpuModel {
    weights: Weights,
    forward: Forward,
    threads: Threads,
    table: NodeTable,
    /// The final states of the rows that wait for the head, which takes them a pass at a time.
    states: Vec<f32>,
    logits: Logits,
}

impl CpuModel {
    /// Reads the weights into memory, with the default options.
    pub fn load(checkpoint: &Checkpoint) -> Result<Self, Error> {
        Self::load_with(checkpoint, &CpuOptions::new())
    }

    /// Reads the weights into memory.
    pub fn load_with(checkpoint: &Checkpoint, options: &CpuOptions) -> Result<Self, Error> {
        options.check()?;
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let mut threads = Threads::new(options.threads.unwrap_or_else(cores))?;
        let architecture = checkpoint.architecture();
        let instructions = options.instruction_set.unwrap_or_else(InstructionSet::current);
        let weights = threads.run(|| Weights::load(architecture, instructions, options.quantization))?;
        let usual_type = if weights.quantised { CacheType::F16 } else { CacheType::F32 };
        let forward = Forward::new(&weights, options.cache_type.unwrap_or(usual_type));

        let free = memory::free_memory();
        let logits = Logits::new(architecture.vocab_size);
        let rows = options.rows_per_call.unwrap_or_else(|| logits.rows_within(free / LOGITS_DIVISOR));
        let limits = Limits::new(architecture.vocab_size)
            .context(architecture.context)
            .capacity(options.context.unwrap_or_else(|| forward.cache.slots_within(free / CACHE_DIVISOR)))
            .rows_per_call(rows)
            .rows_per_step(rows)
            .shape_independent(true);
        Ok(Self { weights, forward, threads, table: NodeTable::new(limits), states: Vec::new(), logits })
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
        let Self { weights, forward, threads, table, states, logits } = self;
        let slots = table.extend(nodes)?.to_vec();
        let wanted: Vec<_> = nodes.iter().map(Node::wants_row).collect();
        let rows = wanted.iter().filter(|&&wanted| wanted).count();
        if let Err(error) = logits.reset(rows).and_then(|()| forward.cache.occupy(&slots)) {
            table.undo(nodes);
            return Err(error.into());
        }
        let mut outputs = logits.values_mut().chunks_mut(PASS_ROWS * table.limits().vocab_size);
        threads.run(|| {
            states.clear();
            let whole_pass = PASS_ROWS * weights.hidden;
            for (slots, wanted) in slots.chunks(PASS_ROWS).zip(wanted.chunks(PASS_ROWS)) {
                forward.layers(weights, table, slots, wanted, states);
                if states.len() >= whole_pass
                    && let Some(output) = outputs.next()
                {
                    forward.head(weights, &states[..whole_pass], output);
                    states.drain(..whole_pass);
                }
            }
            if let Some(output) = outputs.next() {
                forward.head(weights, states, output);
            }
        });
        Ok(logits)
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
