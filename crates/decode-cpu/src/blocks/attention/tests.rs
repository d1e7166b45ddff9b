//! The attending itself against plain sums, with heads and numbers that the tiny checkpoints lack.

use decode_core::{Limits, Node, NodeTable, Rng};
use fearless_simd::Level;

use super::cache::{Cache, Shelf, Side};
use super::plan::View;
use super::queries::Queries;
use super::store::Store;
use super::tiles::{Heads, Source};
use crate::kept::{Kept, Needs, Newcomer};
use crate::kernels::attention::panel_width;
use crate::threads::Threads;
use crate::{CacheType, InstructionSet};

const TOLERANCES: [(CacheType, f64); 4] =
    [(CacheType::F32, 1e-5), (CacheType::F16, 2e-3), (CacheType::I16, 2e-3), (CacheType::Q8_0, 4e-2)];
/// The nodes at the end of each sequence, which attend.
const ROWS: usize = 10;

/// Two sequences in one cache. The first starts with a whole segment, and then they take turns.
struct Case {
    heads: Heads,
    window: Option<usize>,
    sinks: Option<Vec<f32>>,
    table: NodeTable,
    nodes: Vec<Newcomer>,
    /// The slots of each sequence.
    paths: [Vec<usize>; 2],
    /// By slot, each `[head][dimension]`.
    queries: Vec<Vec<f32>>,
    keys: Vec<Vec<f32>>,
    values: Vec<Vec<f32>>,
}

impl Case {
    /// `number` gives each number of the queries, keys and values, from its dimension and a random one from -1 to 1.
    fn new(heads: Heads, window: Option<usize>, number: impl Fn(usize, f32) -> f32) -> Self {
        let (mut table, mut rng) = (NodeTable::new(Limits::new(1)), Rng::new(heads.size as u64));
        let (mut nodes, mut paths) = (Vec::new(), [Vec::new(), Vec::new()]);
        for (turn, len) in [290, 1, 1, 2, 3, 37, 1, 4, 70, 5, 6, 9].into_iter().enumerate() {
            let path = &mut paths[turn % 2];
            let chain = Node::chain(&vec![0; len], path.last().map(|&slot| table.id(slot)));
            let slots = table.extend(&chain).unwrap().to_vec();
            nodes.extend(Newcomer::of_call(&table, &chain, &slots, len));
            path.extend(slots);
        }
        let [queries, keys, values] = [heads.queries, heads.keys, heads.keys].map(|count| {
            let mut random = || (rng.next_u64() >> 40) as f32 / (1 << 23) as f32 - 1.0;
            let mut node = |_| (0..count * heads.size).map(|index| number(index % heads.size, random())).collect();
            nodes.iter().map(&mut node).collect()
        });
        Self { heads, window, sinks: None, table, nodes, paths, queries, keys, values }
    }

    fn rows(&self) -> Vec<usize> {
        self.paths.iter().flat_map(|path| &path[path.len() - ROWS..]).copied().collect()
    }

    /// What the rows attend to together, after checking that each gets the same bits alone.
    fn attend(&self, level: Level, stored: CacheType) -> Vec<f32> {
        let (Heads { size, keys: key_heads, .. }, group) = (self.heads, self.heads.group());
        let (mut needs, panel) = (Needs::default(), panel_width(level));
        Shelf::reserve(&mut needs.full, 1, 40, panel);
        let shelf = Shelf::reserve(&mut needs.full, key_heads, size, panel);
        let (mut kept, mut store) = (Kept::new(needs, stored, 0), Store::new(level, shelf, stored));
        kept.admit(&self.table, &self.nodes).unwrap();
        let trail = kept.keys_and_values(None);
        for (side, source) in [(Side::Keys, &self.keys), (Side::Values, &self.values)] {
            for (slot, node) in source.iter().enumerate() {
                for (head, numbers) in node.chunks(size).enumerate() {
                    let at = (side, head, trail.place(slot).unwrap());
                    store.write(&mut trail.pool, at, |vector| vector[..size].copy_from_slice(numbers));
                }
            }
        }

        let attend = |slots: &[usize]| {
            let tiles =
                View { window: self.window, first: 0, queries_per_row: group, panel }.tiles(&self.table, trail, slots);
            let mut queries = Queries::default();
            queries.write((level, stored), (key_heads, slots.len() * group, shelf.dimensions), |head, index, query| {
                let numbers = &self.queries[slots[index / group]][(head * group + index % group) * size..];
                query[..size].copy_from_slice(&numbers[..size]);
            });
            let cache = Cache { pool: &trail.pool, shelf, stored };
            let mut output = vec![0.0; slots.len() * self.heads.queries * size];
            let source = Source { level, heads: self.heads, queries: &queries, cache, tiles: &tiles };
            source.attend(self.sinks.as_deref(), &mut Vec::new(), &mut output);
            output
        };
        let (together, alone) = (attend(&self.rows()), Vec::from_iter(self.rows().chunks(1).flat_map(attend)));
        let same = together.iter().zip(&alone).all(|(a, b)| a == b || (a.is_nan() && b.is_nan()));
        assert!(same, "{:?} with {stored} at {level:?}", self.heads);
        together
    }

    fn oracle(&self) -> Vec<f64> {
        let (size, mut output) = (self.heads.size, Vec::new());
        for row in self.rows() {
            let seen: Vec<_> = self.table.ancestry(row).take(self.window.unwrap_or(usize::MAX)).collect();
            for (head, query) in self.queries[row].chunks(size).enumerate() {
                let first = head / self.heads.group() * size;
                let score =
                    |&slot: &usize| query.iter().zip(&self.keys[slot][first..]).map(|(&q, &k)| f64::from(q * k));
                let weights: Vec<f64> = seen.iter().map(|slot| score(slot).sum::<f64>().exp()).collect();
                output.extend((first..first + size).map(|column| {
                    let terms = seen.iter().zip(&weights).map(|(&slot, w)| w * f64::from(self.values[slot][column]));
                    terms.sum::<f64>() / weights.iter().sum::<f64>()
                }));
            }
        }
        output
    }

    fn check(&self) {
        let want = self.oracle();
        for set in InstructionSet::available() {
            for (stored, tolerance) in TOLERANCES {
                let got = self.attend(set.level(), stored);
                let errors: f64 = got.iter().zip(&want).map(|(&got, want)| (f64::from(got) - want).powi(2)).sum();
                let error = (errors / want.iter().map(|want| want * want).sum::<f64>()).sqrt();
                assert!(error < tolerance, "{:?} with {stored} on {}: {error}", self.heads, set.name());
            }
        }
    }
}

#[test]
fn heads_of_every_size_match_plain_sums_with_and_without_a_window() {
    for (queries, keys, size) in [(2, 2, 6), (6, 2, 64), (2, 1, 80), (1, 1, 256), (27, 1, 32)] {
        for window in [None, Some(1), Some(133)] {
            // Blocks differ in magnitude, and so in their multipliers.
            let number = |dimension: usize, random: f32| random / (1 + dimension / 32) as f32;
            Case::new(Heads { queries, keys, size }, window, number).check();
        }
    }
}

#[test]
fn heads_that_are_taken_in_waves_keep_their_bits_and_their_sinks() {
    // On one thread, the rows together fill a wave with one head, and a row alone does not.
    let mut case = Case::new(Heads { queries: 64, keys: 2, size: 128 }, None, |_, random| random / 2.0);
    case.sinks = Some((0..64).map(|head| head as f32 / 8.0).collect());
    Threads::new(1).unwrap().run(|| case.attend(Level::new(), CacheType::I16));
}

#[test]
fn the_greatest_codes_overflow_no_sum() {
    // Queries and keys point the same way, and all the weights are equal. Two dimensions reach both bounds at once.
    for used in [1, 2, 128] {
        let number = |dimension, _| if dimension < used { 0.25 } else { 0.0 };
        Case::new(Heads { queries: 1, keys: 1, size: 128 }, None, number).check();
    }
}

#[test]
fn nan_reaches_the_rows_that_see_it_and_no_others() {
    for side in [Side::Keys, Side::Values] {
        let mut case = Case::new(Heads { queries: 1, keys: 1, size: 32 }, None, |_, random| random);
        let spoilt = if side == Side::Keys { &mut case.keys } else { &mut case.values };
        spoilt[case.paths[1][0]].fill(f32::NAN);
        for set in InstructionSet::available() {
            for (stored, _) in TOLERANCES {
                let got = case.attend(set.level(), stored);
                let (first, second) = got.split_at(got.len() / 2);
                assert!(first.iter().all(|x| x.is_finite()) && second.iter().all(|x| x.is_nan()), "{side:?}, {stored}");
            }
        }
    }
}

#[test]
fn vectors_of_zeros_give_zeros() {
    let case = Case::new(Heads { queries: 1, keys: 1, size: 32 }, None, |_, _| 0.0);
    for (stored, _) in TOLERANCES {
        assert!(case.attend(Level::new(), stored).iter().all(|&x| x == 0.0), "{stored}");
    }
}
