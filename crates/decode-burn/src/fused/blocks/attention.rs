use burn_cubecl::cubecl::server::Handle;
use decode_checkpoint::{self as checkpoint, KeysAndValues, Norm, NormKind, Residual, Rotary};

use super::output::Output;
use super::work::{Loading, Room, Work, require};
use crate::Result;
use crate::fused::kernels::attention::{self as kernel, Gate, HeadNorm, Heads, LARGEST_HEAD, Scores, Turn};
use crate::fused::kernels::call::Pool;
use crate::fused::kernels::product::After;
use crate::fused::projection::Projection;
use crate::fused::store::Contents;

pub(super) struct Attention {
    heads: usize,
    head_dim: usize,
    /// Queries, and then whichever it has of keys, values and a gate.
    input: Projection,
    queries: Part,
    keys_and_values: Option<[Part; 2]>,
    gate: Gate,
    scores: Scores,
    parameters: Option<Handle>,
    pub(super) store: usize,
    output: Output,
}

/// Queries, keys or values, from column `offset` of the input's rows on.
#[derive(Clone, Copy)]
struct Part {
    offset: usize,
    norm: Option<HeadNorm>,
    turn: Turn,
}

/// Where a block has its keys and values.
#[derive(Clone, Copy)]
pub(super) enum Keys {
    /// In a store of its own, for as long as its window needs them.
    Own,
    /// In a store of its own, by slot, and for all but a sequence's first node.
    OfHead,
    /// In that of an earlier block.
    Shared { store: usize },
}

impl Attention {
    pub(super) fn load(
        loading: &mut Loading,
        residual: &Residual,
        source: &checkpoint::Attention,
        keys: Keys,
    ) -> Result<Self> {
        let &checkpoint::Attention {
            heads,
            kv_heads,
            head_dim,
            ref query,
            ref query_norm,
            query_growth,
            ref keys_and_values,
            rotary,
            scale,
            window,
            ref sinks,
            ref gate,
            ref output,
        } = source;
        require(head_dim <= LARGEST_HEAD, &format!("attention heads of more than {LARGEST_HEAD} numbers"))?;
        let turn = rotary.map_or_else(Turn::default, |index| turn(&loading.architecture.rotaries, index));
        let mut input = Input::default();
        let queries = Part { offset: input.push(query), norm: input.norm(query_norm)?, turn };
        let keys_and_values = match keys_and_values {
            KeysAndValues::Own { key, key_norm, value, value_norm } => {
                let keys = Part { offset: input.push(key), norm: input.norm(key_norm)?, turn };
                let offset = value.as_ref().map_or(keys.offset, |value| input.push(value));
                Some([keys, Part { offset, norm: input.norm(value_norm)?, turn: Turn::default() }])
            }
            KeysAndValues::Shared { block: _ } => None,
        };
        let gate =
            gate.as_ref().map(|gate| Gate { offset: input.push(gate), dims: heads * head_dim / gate.weight.rows() });
        let sinks = sinks.as_ref().map(|sinks| input.push_parameters(sinks));

        let contents = Contents::Heads { kv_heads, head_dim };
        // A window that no sequence can outgrow forgets nothing.
        let store = match (keys, window.filter(|&window| window < loading.architecture.context)) {
            (Keys::Shared { store }, _) => store,
            (Keys::Own, None) | (Keys::OfHead, _) => loading.store(Pool::Slots, contents),
            (Keys::Own, Some(window)) => {
                loading.reach.window = loading.reach.window.max(Some(window - 1));
                loading.store(Pool::Windowed, contents)
            }
        };
        Ok(Self {
            heads,
            head_dim,
            input: loading.projection(residual.before.as_ref(), &input.parts, After::default())?,
            queries,
            keys_and_values,
            gate: gate.unwrap_or_default(),
            scores: Scores {
                scale,
                growth: query_growth,
                window,
                first_position: matches!(keys, Keys::OfHead).into(),
                sinks,
            },
            parameters: (!input.parameters.is_empty()).then(|| loading.gpu.upload(&input.parameters)).transpose()?,
            store,
            output: Output::load(loading, residual, None, output)?,
        })
    }

    pub(super) fn room(&self, nodes: usize) -> Room {
        [4 * nodes * self.input.width(), 4 * nodes * self.heads * self.head_dim, kernel::parts_bytes(self.head_dim), 0]
    }

    pub(super) fn run(&self, work: Work<'_>) {
        let attention = self.project(work);
        attention.launch(work.client, work.call);
        self.output.run(work, attention.target);
    }

    /// Only caches the keys and values of the call.
    pub(super) fn cache(&self, work: Work<'_>) {
        self.project(work).cache(work.client, work.call);
    }

    /// Launches the input's product, and returns what is then to be done with it.
    fn project<'a>(&'a self, work: Work<'a>) -> kernel::Attention<'a> {
        let [projected, attended, parts, _] = &work.buffers.scratch;
        self.input.apply(work.client, work.call.nodes(), &work.buffers.states, projected);
        let strides = [self.input.width(), self.head_dim, 1];
        let heads = |Part { offset, norm, turn }| Heads { numbers: projected, offset, strides, norm, turn };
        kernel::Attention {
            heads: self.heads,
            queries: heads(self.queries),
            keys_and_values: self.keys_and_values.map(|parts| parts.map(heads)),
            entries: work.stores[self.store].entries().expect("the block asked for keys and values"),
            scores: self.scores,
            gate: self.gate,
            parameters: self.parameters.as_ref(),
            parts,
            target: attended,
        }
    }
}

/// Where a call has the turns of one of the tables.
fn turn(rotaries: &[Rotary], index: usize) -> Turn {
    let pairs = |rotary: &Rotary| rotary.frequencies.len();
    Turn { start: 2 * rotaries[..index].iter().map(pairs).sum::<usize>(), pairs: pairs(&rotaries[index]) }
}

/// Gathers the projections of a block's input, and the kernel's parameters. Each method says where its share starts.
#[derive(Default)]
struct Input<'a> {
    parts: Vec<&'a checkpoint::Projection>,
    parameters: Vec<f32>,
}

impl<'a> Input<'a> {
    fn push(&mut self, part: &'a checkpoint::Projection) -> usize {
        let offset = self.parts.iter().map(|part| part.weight.rows()).sum();
        self.parts.push(part);
        offset
    }

    fn push_parameters(&mut self, numbers: &[f32]) -> usize {
        self.parameters.extend(numbers);
        self.parameters.len() - numbers.len()
    }

    fn norm(&mut self, norm: &Option<Norm>) -> Result<Option<HeadNorm>> {
        let Some(Norm { kind, weight, bias, epsilon }) = norm else { return Ok(None) };
        require(*kind == NormKind::Rms && bias.is_none(), "a norm with a mean or a bias on its attention heads")?;
        Ok(Some(HeadNorm { scales: self.push_parameters(weight), epsilon: *epsilon }))
    }
}
