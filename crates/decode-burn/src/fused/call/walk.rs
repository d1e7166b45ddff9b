//! The steps that the recurrences take, with a state going to memory only where it must.

use std::collections::HashSet;

use decode_core::kept::{Buffer, Step, Update, Walk};

use super::Words;
use crate::fused::kernels::call::{self, STEP_FIELDS, Spot};

/// Lists the steps of `walk`, and returns how many scratch states they use.
pub(super) fn push(words: &mut Words, walk: &Walk) -> usize {
    let (mut starts, mut scratch_states) = (Vec::new(), 0);
    for tree in walk.steps.chunk_by(|_, next| !next.is_root) {
        starts.push(words.0.len());
        // Trees run side by side, so each has scratch states of its own.
        let first_scratch = scratch_states;
        let mut spot = |buffer| match buffer {
            None => Spot::Nowhere,
            Some(Buffer::State(index)) => Spot::Stored(walk.states[index]),
            Some(Buffer::Scratch(index)) => {
                scratch_states = scratch_states.max(first_scratch + index + 1);
                Spot::Working(first_scratch + index)
            }
        };
        for (index, (step, is_written)) in tree.iter().zip(written(tree)).enumerate() {
            let mut fields = [Spot::Nowhere; STEP_FIELDS];
            fields[call::UPDATE] = match step.update {
                Update::Logged(log) => Spot::Stored(walk.logs[log]),
                Update::New { row, log } => {
                    words.set(row, call::LOG, log.map_or(Spot::Nowhere, |log| Spot::Stored(walk.logs[log])).word());
                    Spot::Working(row)
                }
            };
            fields[call::FROM] = if is_at_hand(tree, index) { Spot::AtHand } else { spot(step.from) };
            fields[call::TO] = spot(step.to.filter(|_| is_written));
            words.push(fields.map(Spot::word));
        }
    }
    words.0[call::TREES] = starts.len() as u32;
    starts.push(words.0.len());
    words.0[call::TREE_STARTS] = words.push(starts) as u32;
    scratch_states
}

/// Whether a step starts from the state that the one before it has made.
fn is_at_hand(tree: &[Step], index: usize) -> bool {
    index > 0 && tree[index].from == tree[index - 1].to
}

/// For each step, whether its state is read from memory before another takes its place: by a later step or call.
fn written(tree: &[Step]) -> Vec<bool> {
    let is_kept = |buffer: &Buffer| matches!(buffer, Buffer::State(_));
    let mut awaited: HashSet<_> = tree.iter().filter_map(|step| step.to).filter(is_kept).collect();
    let mut written = vec![false; tree.len()];
    for (index, step) in tree.iter().enumerate().rev() {
        written[index] = step.to.is_some_and(|to| awaited.remove(&to));
        awaited.extend(step.from.filter(|_| !is_at_hand(tree, index)));
    }
    written
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_writes_its_state_once_and_a_fork_only_what_its_later_children_read() {
        let step = |from, to| Step { is_root: false, update: Update::Logged(0), from, to };
        let (state, scratch) = (Some(Buffer::State(0)), Some(Buffer::Scratch(0)));
        assert_eq!(written(&[step(None, state), step(state, state), step(state, state)]), [false, false, true]);
        let fork = [step(state, scratch), step(scratch, scratch), step(scratch, None), step(scratch, None)];
        assert_eq!(written(&fork), [false, true, false, false]);
    }
}
