//! The attention block: its projections, norms and rotations, around the attending itself.

mod cache;
mod plan;
mod queries;
mod segment;
mod store;
#[cfg(test)]
mod tests;
mod tiles;
mod weights;

use cache::{Cache, Shelf, Side};
use decode_checkpoint::{self as source, KeysAndValues, QueryGrowth};
use fearless_simd::Level;
pub(crate) use plan::{Sight, Tile, View};
use queries::Queries;
use store::Store;
use tiles::{Heads, Partial};

use super::router::sigmoid;
use super::{Pass, Scratch};
use crate::activations::Activations;
use crate::band::Band;
use crate::kept::Kept;
use crate::kernels::Nonlinearity;
use crate::kernels::attention::panel_width;
use crate::layout::Layout;
use crate::norm::Norm;
use crate::packed::Packed;
use crate::{CacheType, Error};

#[derive(Debug)]
pub(super) struct Attention {
    heads: Heads,
    query: Packed,
    query_norm: Option<Norm>,
    query_growth: Option<QueryGrowth>,
    /// `None` if the shelf is another block's.
    own: Option<Own>,
    shelf: Shelf,
    window: Option<usize>,
    /// Indices into the model's rotary tables, and into its views.
    rotary: Option<usize>,
    view: usize,
    scale: f32,
    sinks: Option<Vec<f32>>,
    gate: Option<Gate>,
    output: Packed,
}

/// How a block makes its keys and values.
#[derive(Debug)]
struct Own {
    key: Packed,
    key_norm: Option<Norm>,
    /// `None` if the keys serve.
    value: Option<Packed>,
    value_norm: Option<Norm>,
}

#[derive(Debug)]
enum Gate {
    ByNumber(Packed),
    ByHead(Packed),
}

#[derive(Debug, Default)]
pub(super) struct Buffers {
    queries: Queries,
    /// `[row][head][dimension]`.
    attended: Vec<f32>,
    partials: Vec<Partial>,
}

impl Attention {
    /// `earlier` finds the attention block at an index of the model.
    pub(super) fn load<'a>(
        source: &source::Attention,
        earlier: impl Fn(usize) -> Option<&'a Self>,
        layout: &mut Layout,
    ) -> Result<Self, Error> {
        let source::Attention {
            heads,
            kv_heads,
            head_dim,
            query,
            query_norm,
            query_growth,
            keys_and_values,
            rotary,
            scale,
            window,
            sinks,
            gate,
            output,
        } = source;
        let heads = Heads { queries: *heads, keys: *kv_heads, size: *head_dim };
        let panel = panel_width(layout.instructions.level());
        let query = layout.projection(query)?;
        let (own, shelf) = match keys_and_values {
            KeysAndValues::Own { key, key_norm, value, value_norm } => {
                let (key, value) = (layout.projection(key)?, layout.optional(value)?);
                let own =
                    Own { key, key_norm: Norm::optional(key_norm), value, value_norm: Norm::optional(value_norm) };
                (Some(own), Shelf::reserve(layout.needs.keys_and_values(*window), heads.keys, heads.size, panel))
            }
            KeysAndValues::Shared { block } => {
                let unknown =
                    || Error::Unsupported { feature: format!("sharing the keys of block {block}, which has none") };
                (None, earlier(*block).ok_or_else(unknown)?.shelf)
            }
        };
        let gate = match gate {
            Some(gate) if gate.weight.rows() == heads.queries => Some(Gate::ByHead(layout.sensitive(gate)?)),
            Some(gate) => Some(Gate::ByNumber(layout.projection(gate)?)),
            None => None,
        };
        Ok(Self {
            heads,
            query,
            query_norm: Norm::optional(query_norm),
            query_growth: *query_growth,
            own,
            shelf,
            window: *window,
            rotary: *rotary,
            view: layout.view(View {
                window: *window,
                first: layout.first_position,
                queries_per_row: heads.group(),
                panel,
            }),
            scale: *scale,
            sinks: sinks.clone(),
            gate,
            output: layout.projection(output)?,
        })
    }

    pub(super) fn has_own_cache(&self) -> bool {
        self.own.is_some()
    }

    /// Caches the band's keys and values. If it `needs_result`, it also makes the input of the last product.
    pub(super) fn run(&self, pass: &mut Pass<'_>, band: &Band, needs_result: bool) -> &Packed {
        let Scratch { input, inner, outputs: [queries, keys, values, _], attention: buffers, .. } = pass.scratch;
        let (panels, level) = (pass.panels, pass.panels.level());
        let matrices = [
            needs_result.then_some(&self.query),
            self.own.as_ref().map(|own| &own.key),
            self.own.as_ref().and_then(|own| own.value.as_ref()),
        ];
        let products = matrices.into_iter().zip([&mut *queries, keys, values]);
        panels
            .multiply_each(input, &mut Vec::from_iter(products.filter_map(|(matrix, output)| Some((matrix?, output)))));
        if !needs_result {
            self.store(level, band, (keys, values), pass.kept);
            return &self.output;
        }
        let stored = pass.kept.stored;
        rayon::join(
            || self.store(level, band, (keys, values), pass.kept),
            || self.finish_queries((level, stored), band, queries, &mut buffers.queries),
        );

        let cache = Cache { pool: &pass.kept.keys_and_values(self.window).pool, shelf: self.shelf, stored };
        let tiles = &band.tiles[self.view];
        let source = tiles::Source { level, heads: self.heads, queries: &buffers.queries, cache, tiles };
        let (attended, width) = (&mut buffers.attended, self.heads.queries * self.heads.size);
        attended.resize(band.rows() * width, 0.0);
        source.attend(self.sinks.as_deref(), &mut buffers.partials, attended);

        match &self.gate {
            Some(Gate::ByNumber(gate)) => {
                queries.write_rows(attended, width);
                panels.gate((gate, Nonlinearity::Sigmoid), input, Some(queries), inner);
                return &self.output;
            }
            Some(Gate::ByHead(gate)) => {
                panels.multiply(gate, input, queries);
                for (index, head) in attended.chunks_exact_mut(self.heads.size).enumerate() {
                    let factor = sigmoid(queries.value(index / self.heads.queries, index % self.heads.queries));
                    head.iter_mut().for_each(|value| *value *= factor);
                }
            }
            None => (),
        }
        inner.write(|inner| inner.write_rows(attended, width));
        &self.output
    }

    fn finish_queries(
        &self,
        (level, stored): (Level, CacheType),
        band: &Band,
        queries: &Activations,
        finished: &mut Queries,
    ) {
        let (size, group) = (self.heads.size, self.heads.group());
        let shape = (self.heads.keys, band.rows() * group, self.shelf.dimensions);
        finished.write((level, stored), shape, |key_head, index, query| {
            let (row, query) = (index / group, &mut query[..size]);
            queries.read_columns(row, (key_head * group + index % group) * size, query);
            place(level, query, self.query_norm.as_ref(), self.rotary.map(|rotary| band.rotation(rotary, row)));
            let scale = self.scale * self.query_growth.map_or(1.0, |growth| growth.at(band.positions[row]));
            query.iter_mut().for_each(|value| *value *= scale);
        });
    }

    fn store(&self, level: Level, band: &Band, (keys, values): (&Activations, &Activations), kept: &mut Kept) {
        let Some(own) = &self.own else { return };
        let mut store = Store::new(level, self.shelf, kept.stored);
        let trail = kept.keys_and_values(self.window);
        let values = if own.value.is_some() { values } else { keys };
        let size = self.heads.size;
        for (row, &slot) in band.slots.iter().enumerate() {
            let at = trail.place(slot).expect("every node of a pass has a place");
            let rotation = self.rotary.map(|rotary| band.rotation(rotary, row));
            let sides = [(Side::Keys, keys, &own.key_norm, rotation), (Side::Values, values, &own.value_norm, None)];
            for (side, source, norm, rotation) in sides {
                for head in 0..self.heads.keys {
                    store.write(&mut trail.pool, (side, head, at), |vector| {
                        source.read_columns(row, head * size, &mut vector[..size]);
                        place(level, &mut vector[..size], norm.as_ref(), rotation);
                    });
                }
            }
        }
    }
}

/// Normalises one head, and rotates its first dimensions to its position.
fn place(level: Level, head: &mut [f32], norm: Option<&Norm>, rotation: Option<&[f32]>) {
    if let Some(norm) = norm {
        norm.apply_to_head(level, head);
    }
    if let Some(rotation) = rotation {
        let (cosines, sines) = rotation.split_at(rotation.len() / 2);
        let (firsts, seconds) = head.split_at_mut(cosines.len());
        for ((x, y), (cos, sin)) in firsts.iter_mut().zip(seconds).zip(cosines.iter().zip(sines)) {
            (*x, *y) = (*x * cos - *y * sin, *y * cos + *x * sin);
        }
    }
}
