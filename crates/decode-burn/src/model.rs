use std::fmt;

use burn::tensor::{DType, Device, Tensor};
use decode_checkpoint::Checkpoint;
use decode_core::{Guesses, Limits, Model, Node, NodeId, NodeTable, RowQuery, Rows};

use crate::cache::{Cache, SLOT_GROUP};
#[cfg(feature = "wgpu")]
use crate::fused;
use crate::pass::{check_tensor, indices};
use crate::rows::TensorRows;
use crate::{Error, Network, Pass, Result, Transformer};

/// The memory that a call works in grows with its nodes, so a long prompt goes in pieces.
const NODES_PER_CALL: usize = 256;

/// A [`Network`] and one KV cache on a Burn device, as a [`Model`].
pub struct BurnModel<N = Transformer> {
    network: N,
    device: Device,
    table: NodeTable,
    cache: Cache,
    rows: TensorRows,
    /// The nodes of a trained head, which the table holds until the next `extend` or `retain`, and its last logits.
    guessed: Vec<Node>,
    guesses: TensorRows,
}

impl BurnModel {
    /// Copies a checkpoint's weights to `device`, with those of its trained head.
    pub fn load(checkpoint: &Checkpoint, device: &Device) -> Result<Self> {
        Ok(Self::new(Transformer::load_with_head(checkpoint.architecture(), checkpoint.head(), device)?, device))
    }
}

impl<N: Network> BurnModel<N> {
    /// Wraps a network whose weights are on `device`. Unless it has a limit of its own, a call takes 256 nodes.
    pub fn new(network: N, device: &Device) -> Self {
        let mut limits = network.limits();
        if limits.nodes_per_call == usize::MAX {
            limits.nodes_per_call = NODES_PER_CALL;
        }
        let (table, cache) = (NodeTable::new(limits), Cache::new(device));
        Self {
            network,
            device: device.clone(),
            table,
            cache,
            rows: TensorRows::default(),
            guessed: Vec::new(),
            guesses: TensorRows::default(),
        }
    }

    /// Bounds the KV cache to this many tokens, over all sequences, and empties it.
    #[must_use]
    pub fn context(mut self, tokens: usize) -> Self {
        let limits = self.table.limits();
        self.restart(limits.capacity(tokens.min(limits.capacity)));
        self
    }

    /// Lets a model with recurrent blocks or windows keep at most this many anchors, and as many ended sequences, and
    /// empties the cache. Each takes the memory of a state or a window, and saves a later request from evaluating the
    /// tokens before it. The default is what fits in 256 MiB for each, and at least 4.
    #[must_use]
    pub fn anchors(mut self, anchors: usize) -> Self {
        let limits = self.table.limits();
        // Ended sequences count among the tips.
        let tips = match limits.tips.checked_sub(limits.remembered) {
            Some(running) if limits.tips < usize::MAX => running.saturating_add(anchors),
            _ => limits.tips,
        };
        self.restart(limits.tips(tips).remembered(anchors));
        self
    }

    /// Keeps the KV cache in `F32`, or in `F16` and half the memory, and empties it. By default it has the type of the
    /// network's keys, which is `F32` for a checkpoint.
    pub fn cache_dtype(mut self, dtype: DType) -> Result<Self> {
        // The fused kernels pack 16-bit numbers themselves, so they need nothing of the device.
        if !matches!(dtype, DType::F32 | DType::F16) || !(self.cache.is_fused() || self.device.supports_dtype(dtype)) {
            return Err(Error::CacheDtype { dtype });
        }
        self.cache.dtype = Some(dtype);
        self.restart(self.table.limits());
        Ok(self)
    }

    fn restart(&mut self, limits: Limits) {
        self.drop_guesses();
        self.table = NodeTable::new(limits);
        self.cache.clear();
    }

    /// The network.
    pub fn network(&self) -> &N {
        &self.network
    }

    /// The last call's rows as `[rows, vocab_size]`, if it asked for any, to select from without reading them back.
    pub fn logits(&self) -> Option<Tensor<2>> {
        self.rows.logits()
    }

    /// The device memory that the cache takes now: keys and values, and the states of recurrent blocks.
    pub fn cache_bytes(&self) -> usize {
        self.cache.bytes()
    }

    /// The bytes of logits read back from the device so far.
    pub fn bytes_read(&self) -> u64 {
        self.rows.bytes_read() + self.guesses.bytes_read()
    }

    fn evaluate(&mut self, nodes: &[Node], slots: &[usize]) -> decode_core::Result<Option<Tensor<2>>> {
        let expected = (self.table.len() > nodes.len()).then_some(self.cache.layers());
        if expected.is_none() {
            self.cache.clear();
        }
        let mut pass = Pass::new(&self.table, nodes, slots, &mut self.cache, &self.device);
        let states = self.network.states(&mut pass).map(|states| (states, pass.layers()));
        // A layer that the held nodes never went through must not stay, even after a failure.
        expected.inspect(|&layers| self.cache.truncate(layers));
        let (states, actual) = states?;
        if let Some(expected) = expected.filter(|&expected| expected != actual) {
            let error = match (actual.all(), expected.all()) {
                (actual, expected) if actual != expected => Error::LayerCount { actual, expected },
                _ => Error::LayerChanged { layer: actual.plain.min(expected.plain) },
            };
            return Err(error.into());
        }
        check_tensor("states", &states, [nodes.len(), states.dims()[1]], &self.device)?;

        let wanted: Vec<_> = (0..nodes.len()).filter(|&node| nodes[node].wants_row()).collect();
        let rows = wanted.len();
        let logits = match rows {
            0 => return Ok(None),
            _ if rows == nodes.len() => self.network.logits(states)?,
            _ => self.network.logits(self.select_rows(states, &wanted)?)?,
        };
        check_tensor("logits", &logits, [rows, self.limits().vocab_size], &self.device)?;
        Ok(Some(logits))
    }

    fn select_rows(&self, states: Tensor<2>, rows: &[usize]) -> Result<Tensor<2>> {
        #[cfg(feature = "wgpu")]
        if let Some(selected) =
            self.cache.fused.as_ref().and_then(|cache| fused::select_rows(cache.gpu(), &states, rows))
        {
            return selected;
        }
        Ok(states.select(0, indices(rows.iter().copied(), &self.device)))
    }

    /// The head's best `count` tokens after each of `nodes`, which are few enough for one pass.
    fn guess_at_once(&mut self, nodes: &[Node], slots: &[usize], count: usize) -> decode_core::Result<Vec<Guesses>> {
        let mut pass = Pass::new(&self.table, nodes, slots, &mut self.cache, &self.device);
        let Some(logits) = self.network.guess(&mut pass)? else { return Ok(vec![Guesses::new(); nodes.len()]) };
        check_tensor("guesses", &logits, [nodes.len(), self.limits().vocab_size], &self.device)?;
        self.guesses.reset(logits);
        let queries: Vec<_> = (0..nodes.len()).map(|row| RowQuery::new(row, count)).collect();
        Ok(self.guesses.best(&queries)?.iter().map(|best| best.logprobs().collect()).collect())
    }

    fn drop_guesses(&mut self) {
        self.table.undo(&self.guessed);
        self.guessed.clear();
        self.guesses.reset(None);
    }

    /// Forgets the `nodes` of a pass that has failed, and all others too if it has moved their states on.
    fn take_back(&mut self, nodes: &[Node], cause: decode_core::Error) -> decode_core::Error {
        if self.cache.can_undo_pass() {
            self.table.undo(nodes);
            return cause;
        }
        self.restart(self.table.limits());
        decode_core::Error::MustClear { cause: Box::new(cause) }
    }

    /// Gives memory back once three quarters of the cache lie past the last held node.
    fn trim_cache(&mut self) {
        let held = self.cache.slots();
        if 4 * self.table.len().max(SLOT_GROUP) > held {
            return;
        }
        let highest = self.table.leaves().iter().flat_map(|&leaf| self.table.ancestry(leaf)).max().unwrap_or(0);
        let needed = (highest + 1).next_multiple_of(SLOT_GROUP);
        if 4 * needed <= held {
            self.cache.shrink(needed);
        }
    }
}

impl<N: Network> Model for BurnModel<N> {
    fn limits(&self) -> Limits {
        self.table.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> decode_core::Result<&mut dyn Rows> {
        self.rows.reset(None);
        self.drop_guesses();
        let slots = self.table.extend(nodes)?.to_vec();
        if let Some(parent) = self.cache.unresumable_parent(&self.table, &slots) {
            let node = self.table.id(parent);
            self.table.undo(nodes);
            return Err(decode_core::Error::CannotResume { node });
        }
        if !nodes.is_empty() {
            let logits = self.evaluate(nodes, &slots).map_err(|cause| self.take_back(nodes, cause))?;
            self.rows.reset(logits);
        }
        Ok(&mut self.rows)
    }

    fn retain(&mut self, tips: &[NodeId]) -> decode_core::Result<()> {
        self.drop_guesses();
        let slots = tips.iter().map(|&tip| self.table.slot(tip)).collect::<decode_core::Result<Vec<_>>>()?;
        self.table.retain(tips)?;
        if self.table.is_empty() {
            self.cache.clear();
        }
        self.cache.retain(&self.table, &slots);
        self.trim_cache();
        Ok(())
    }

    fn resume_point(&self, node: NodeId) -> Option<NodeId> {
        let slot = self.cache.resume_point(&self.table, self.table.slot(node).ok()?)?;
        Some(self.table.id(slot))
    }

    fn guess(&mut self, nodes: &[Node], count: usize) -> decode_core::Result<Vec<Guesses>> {
        let has_state = |node: &&Node| node.parent().is_some_and(|parent| self.table.holds(parent));
        if let Some(node) = nodes.iter().find(|node| !has_state(node)) {
            return Err(decode_core::Error::CannotGuess { node: node.id() });
        }
        let slots = self.table.extend_past_limits(nodes)?.to_vec();
        let at_once = self.limits().nodes_per_call.min(self.limits().rows_per_call).max(1);
        let passes = nodes.chunks(at_once).zip(slots.chunks(at_once));
        let guesses = passes.map(|(nodes, slots)| self.guess_at_once(nodes, slots, count));
        let guesses = guesses.collect::<decode_core::Result<Vec<_>>>().inspect_err(|_| self.table.undo(nodes))?;
        self.guessed.extend(nodes);
        Ok(guesses.concat())
    }
}

impl<N> fmt::Debug for BurnModel<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("BurnModel");
        fields.field("device", &self.device).field("limits", &self.table.limits()).finish_non_exhaustive()
    }
}
