//! Trained heads: where they are found, what is read, and what is refused.

mod mtp;
mod separate;

use std::path::{Path, PathBuf};

use decode_checkpoint::{Architecture, Checkpoint, Head, Loader, Matrix, Residual};
use decode_files::gguf::Header;

use crate::common::{Folder, reference};
use crate::compare::assert_same;
use crate::gguf::writer::{Gguf, Tensor};
use crate::weights::remove;

fn family(name: &str) -> PathBuf {
    reference("families").join(name)
}

fn without_head(path: impl AsRef<Path>) -> Checkpoint {
    Loader::new().head(false).open(path).unwrap()
}

/// A file of plain numbers, for a test to change.
fn editable(path: &Path) -> Gguf {
    let (Header { keys, tensors }, bytes) = (Header::read(path).unwrap(), std::fs::read(path).unwrap());
    let tensors = tensors.into_iter().map(|entry| {
        let shape: Vec<_> = entry.shape.iter().rev().map(|&size| size as usize).collect();
        let length = shape.iter().product::<usize>() * if entry.type_id == 0 { 4 } else { 2 };
        let bytes = bytes[entry.offset as usize..][..length].to_vec();
        (entry.name, Tensor { shape, type_id: entry.type_id, bytes })
    });
    Gguf { keys: keys.into_fields().into_iter().collect(), tensors: tensors.collect() }
}

fn keeping(folder: Folder, is_kept: impl Fn(&str) -> bool) -> Folder {
    folder.edit_weights(|header, data| {
        header.remove("__metadata__");
        for name in header.clone().keys().filter(|name| !is_kept(name)) {
            remove(header, data, name);
        }
    })
}

#[track_caller]
fn assert_same_blocks(model: &Architecture, actual: &[Residual], expected: &[Residual]) {
    let with = |blocks: &[Residual]| Architecture { blocks: blocks.to_vec(), ..model.clone() };
    assert_same(&with(actual), &with(expected));
}

fn parts(head: &Head) -> (&[Residual], Vec<&Matrix>) {
    match head {
        Head::Mtp(head) => (&head.blocks, vec![&head.fc.weight]),
        Head::Assistant(head) => (&head.blocks, vec![&head.input.weight, &head.next_state.weight, &head.output]),
        Head::DFlash(head) => (&head.blocks, vec![&head.fc.weight]),
    }
}

#[track_caller]
fn assert_same_heads(actual: &Checkpoint, expected: &Checkpoint) {
    let [actual_head, expected_head] = [actual, expected].map(|checkpoint| checkpoint.head().unwrap());
    crate::compare::assert_printed_alike(actual_head, expected_head);
    let [(actual_blocks, actual_matrices), (expected_blocks, expected_matrices)] =
        [actual_head, expected_head].map(parts);
    assert_same_blocks(expected.architecture(), actual_blocks, expected_blocks);
    for (actual, expected) in actual_matrices.into_iter().zip(expected_matrices) {
        assert!(actual.to_f32().unwrap() == expected.to_f32().unwrap(), "{actual:?}");
    }
}
