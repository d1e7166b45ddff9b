//! The places on each node's path.
//!
//! A path is the start of a *trunk*, which is a path that many nodes share, and then a short *tail* of its own. So a call
//! takes about as many words as its sequences have tokens, however many nodes it has.

use decode_core::NodeTable;

use super::Words;
use crate::fused::kernels::call::{SHARED, TAIL, TRUNK_END};

/// A node with a longer tail starts a trunk, as its ancestors in the call would each repeat most of that tail.
const LONGEST_TAIL: usize = 32;

/// The slots of a path's positions from `first` to before `end`, which are in the words from `start` on.
#[derive(Clone, Copy)]
struct Trunk {
    start: usize,
    first: usize,
    end: usize,
}

/// Lists the place of each node in `slots` and those of its nearest `reach` ancestors, and fills in its fields from
/// `first_field` on. It returns one more than the highest place.
pub(super) fn push(
    words: &mut Words,
    table: &NodeTable,
    slots: &[usize],
    first_field: usize,
    reach: usize,
    place: impl Fn(usize) -> usize,
) -> usize {
    let (lists, mut trunks) = (words.0.len(), Vec::new());
    // Children come after their parents, so the last nodes make the longest trunks.
    for (node, &slot) in slots.iter().enumerate().rev() {
        let end = table.position(slot) + 1;
        let earliest = table.position(slot).saturating_sub(reach);
        let (trunk, shared) = find_trunk(table, slot, earliest, &trunks, words).unwrap_or_else(|| {
            // It goes back far enough for the windows of the call's other nodes.
            let first = earliest.saturating_sub(slots.len());
            let trunk = Trunk { start: push_path(table, slot, end - first, words), first, end };
            trunks.push(trunk);
            (trunk, end)
        });
        let tail = push_path(table, slot, end - shared, words);
        words.set(node, first_field, place(slot));
        words.set(node, first_field + TRUNK_END, trunk.start + shared - trunk.first);
        words.set(node, first_field + SHARED, shared);
        words.set(node, first_field + TAIL, tail);
    }
    let mut span = 0;
    for word in &mut words.0[lists..] {
        *word = place(*word as usize) as u32;
        span = span.max(*word as usize + 1);
    }
    span
}

/// The first trunk that the path to `slot` meets within a tail's length, and that goes back to position `earliest`.
/// With it comes the first position that they do not share.
fn find_trunk(
    table: &NodeTable,
    slot: usize,
    earliest: usize,
    trunks: &[Trunk],
    words: &Words,
) -> Option<(Trunk, usize)> {
    for ancestor in table.ancestry(slot).take(LONGEST_TAIL + 1) {
        let position = table.position(ancestor);
        let has_it = |&&Trunk { start, first, end }: &&Trunk| {
            first <= earliest
                && (first..end).contains(&position)
                && words.0[start + position - first] as usize == ancestor
        };
        if let Some(&trunk) = trunks.iter().rfind(has_it) {
            return Some((trunk, position + 1));
        }
    }
    None
}

/// Appends the last `len` slots of the path to `slot`, and returns where they start.
fn push_path(table: &NodeTable, slot: usize, len: usize, words: &mut Words) -> usize {
    let start = words.push(table.ancestry(slot).take(len));
    words.0[start..].reverse();
    start
}

#[cfg(test)]
mod tests {
    use decode_core::{Limits, Node, Rng};

    use super::*;
    use crate::fused::kernels::call::{FIELDS, HEADER, SLOT};

    fn paths(table: &NodeTable, slots: &[usize], reach: usize) -> (Words, usize) {
        let mut words = Words(vec![0; HEADER + slots.len() * FIELDS]);
        let span = push(&mut words, table, slots, SLOT, reach, |slot| 2 * slot);
        (words, span)
    }

    fn place_at(words: &Words, node: usize, position: usize) -> usize {
        let shared = words.get(node, SLOT + SHARED);
        let list = words.get(node, SLOT + if position < shared { TRUNK_END } else { TAIL });
        words.0[list + position - shared] as usize
    }

    #[test]
    fn each_path_is_the_nodes_ancestry() {
        let (mut rng, mut table) = (Rng::new(1), NodeTable::new(Limits::new(1)));
        let mut below = |bound: usize| (rng.next_u64() % bound as u64) as usize;
        for _ in 0..200 {
            let mut parents: Vec<_> = table.leaves().iter().map(|&leaf| Some(table.id(leaf))).chain([None]).collect();
            let mut nodes = Vec::new();
            for _ in 0..1 + below(5) {
                let chain =
                    Node::chain(&vec![0; 1 + below(3 * LONGEST_TAIL) / (1 + below(9))], parents[below(parents.len())]);
                parents.extend(chain.iter().map(|node| Some(node.id())));
                nodes.extend(chain);
            }
            let slots = table.extend(&nodes).unwrap().to_vec();
            let reach = [0, 6, 50, usize::MAX][below(4)];
            let (words, span) = paths(&table, &slots, reach);
            for (node, &slot) in slots.iter().enumerate() {
                for seen in table.ancestry(slot).take(reach.saturating_add(1)) {
                    assert!(place_at(&words, node, table.position(seen)) == 2 * seen && 2 * seen < span);
                }
            }
            let tips: Vec<_> = (0..3).filter_map(|_| parents[below(parents.len())]).collect();
            table.retain(&tips).unwrap();
        }
    }

    #[test]
    fn a_draft_lists_its_context_or_its_window_once() {
        let mut table = NodeTable::new(Limits::new(1));
        let prompt = Node::chain(&[0; 1000], None);
        table.extend(&prompt).unwrap();
        let branches: Vec<_> = (0..8).flat_map(|_| Node::chain(&[0, 0], Some(prompt[999].id()))).collect();
        let slots = table.extend(&branches).unwrap().to_vec();
        assert!(paths(&table, &slots, usize::MAX).0.0.len() < 1300);
        assert!(paths(&table, &slots, 100).0.0.len() < 400);
    }
}
