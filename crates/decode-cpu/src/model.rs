use std::fmt;

use decode_checkpoint::{Architecture, Checkpoint};
use decode_core::{Guesses, Limits, Model, Node, NodeId, NodeTable, Rows};

use crate::activations::BAND_ROWS;
use crate::forward::Forward;
use crate::head::Head;
use crate::kept::{Kept, Needs, Newcomer};
use crate::logits::Logits;
use crate::threads::Threads;
use crate::weights::Weights;
use crate::{CacheType, CpuOptions, Error, InstructionSet, memory, performance_cores};

/// By default the cache may take a half of the free memory, and a call's rows a quarter. In a recurrent model, half of
/// the former is for states: an eighth for running sequences, and a sixteenth each for anchors and for ended sequences.
const CACHE_DIVISOR: usize = 2;
const ROWS_DIVISOR: usize = 4;
const TIPS_DIVISOR: usize = 8;
const ANCHORS_DIVISOR: usize = 16;
/// However large a state is, a chat can reuse its system turn and its last turn, and a draft or a search can branch.
const FEWEST_ANCHORS: usize = 4;
const FEWEST_TIPS: usize = 8;

/// A checkpoint's weights and one cache, on the CPU.
pub struct CpuModel {
    weights: Weights,
    head: Option<Head>,
    forward: Forward,
    threads: Threads,
    table: NodeTable,
    kept: Kept,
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
        let mut threads = Threads::new(options.threads.unwrap_or_else(performance_cores))?;
        let architecture = checkpoint.architecture().for_context(options.context.unwrap_or(0));
        // The level in force is this thread's, and not the pool's.
        let instructions = options.instruction_set.map_or_else(InstructionSet::usual, Ok)?;
        let (weights, head) = threads.run(|| Weights::load(&architecture, checkpoint.head(), instructions, options))?;
        let stored = options.cache_type_for(weights.is_quantised);
        let logits = Logits::new(architecture.vocab_size);
        let (limits, anchors) = fit_in_memory(&architecture, (weights.needs, stored), logits.row_bytes(), options);
        let table = NodeTable::new(limits.shape_independent(true).has_head(head.is_some()));
        let (forward, kept) = (Forward::new(&weights, head.as_ref()), Kept::new(weights.needs, stored, anchors));
        Ok(Self { weights, head, forward, threads, table, kept, logits })
    }

    /// The memory that the cache takes now: keys and values, and the states of recurrent blocks.
    pub fn cache_bytes(&self) -> usize {
        self.kept.bytes() + self.head.as_ref().map_or(0, Head::bytes)
    }

    fn drop_guesses(&mut self) {
        if let Some(head) = &mut self.head {
            head.drop_guesses(&mut self.table, &mut self.kept);
        }
    }

    /// Forgets every node, after a failure that left what is kept of them half done.
    fn lose_cache(&mut self, cause: Error) -> decode_core::Error {
        self.table = NodeTable::new(self.limits());
        self.kept.clear(self.weights.needs);
        self.head.iter_mut().for_each(Head::clear);
        decode_core::Error::MustClear { cause: Box::new(cause.into()) }
    }
}

/// The limits that the free memory allows where `options` set none, and the most anchors.
fn fit_in_memory(
    architecture: &Architecture,
    (needs, stored): (Needs, CacheType),
    row_bytes: usize,
    options: &CpuOptions,
) -> (Limits, usize) {
    let free = memory::free_memory();
    let fitting_rows = (free / ROWS_DIVISOR / (row_bytes + needs.guess_bytes())).max(1);
    let rows = options.rows_per_call.unwrap_or(fitting_rows);
    let fitting = |divisor: usize, bytes: usize| (free / divisor).checked_div(bytes).unwrap_or(usize::MAX);
    let kept_within = |bytes| options.anchors.unwrap_or_else(|| fitting(ANCHORS_DIVISOR, bytes).max(FEWEST_ANCHORS));
    let anchors = kept_within(needs.resume_bytes().saturating_add(needs.window_bytes(stored)));
    let remembered = kept_within(needs.resume_bytes());
    let for_keys = free / CACHE_DIVISOR / if needs.resume_bytes() > 0 { 2 } else { 1 };
    let limits = Limits::new(architecture.vocab_size)
        .context(architecture.context)
        .capacity(options.context.unwrap_or_else(|| needs.nodes_within(for_keys, stored)))
        .rows_per_call(rows)
        .rows_per_step(rows)
        .tips(fitting(TIPS_DIVISOR, needs.resume_bytes()).max(FEWEST_TIPS).saturating_add(remembered))
        .remembered(remembered);
    (limits, anchors)
}

impl Model for CpuModel {
    fn limits(&self) -> Limits {
        self.table.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> decode_core::Result<&mut dyn Rows> {
        self.drop_guesses();
        let Self { weights, head, forward, threads, table, kept, logits } = self;
        let slots = table.extend(nodes)?.to_vec();
        let refusal = match kept.unresumable_parent(table, &slots) {
            Some(parent) => Some(decode_core::Error::CannotResume { node: table.id(parent) }),
            None => logits.reset(nodes.iter().filter(|node| node.wants_row()).count()).err().map(Into::into),
        };
        if let Some(error) = refusal {
            table.undo(nodes);
            return Err(error);
        }
        let newcomers = Newcomer::of_call(table, nodes, &slots, BAND_ROWS);
        if let Err(cause) =
            threads.run(|| forward.run((weights, head.as_mut()), table, kept, &newcomers, logits.values_mut()))
        {
            return Err(self.lose_cache(cause));
        }
        if let Some(head) = head {
            head.finish_call(table, kept, &newcomers, logits.values_mut());
        }
        Ok(&mut self.logits)
    }

    fn retain(&mut self, tips: &[NodeId]) -> decode_core::Result<()> {
        self.drop_guesses();
        let slots = tips.iter().map(|&tip| self.table.slot(tip)).collect::<decode_core::Result<Vec<_>>>()?;
        let freed = self.table.retain(tips)?.to_vec();
        self.kept.retain(&self.table, &slots, &freed).map_err(|cause| self.lose_cache(cause))?;
        if let Some(head) = &mut self.head {
            head.retain(&self.kept, &freed);
        }
        Ok(())
    }

    fn resume_point(&self, node: NodeId) -> Option<NodeId> {
        let slot = self.kept.resume_point(&self.table, self.table.slot(node).ok()?)?;
        Some(self.table.id(slot))
    }

    fn guess(&mut self, nodes: &[Node], count: usize) -> decode_core::Result<Vec<Guesses>> {
        let Self { weights, head: Some(head), forward, threads, table, kept, .. } = self else {
            return Ok(vec![Guesses::new(); nodes.len()]);
        };
        let slots = head.admit(table, kept, nodes)?;
        let guesses = threads.run(|| head.guess(&mut forward.work(weights, table, kept), &slots, count));
        guesses.map_err(|cause| self.lose_cache(cause))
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
