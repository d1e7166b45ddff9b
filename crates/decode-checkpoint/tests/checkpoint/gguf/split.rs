use std::fs;
use std::path::PathBuf;

use decode_checkpoint::Checkpoint;
use serde_json::json;
use tempfile::TempDir;

use super::writer::Gguf;
use super::{converted, tiny};
use crate::common::assert_says;
use crate::compare::assert_same;

/// The tiny Llama in three parts, of which the first has only keys.
fn split(edit: impl FnOnce(&mut [Gguf; 3])) -> (TempDir, [PathBuf; 3]) {
    let Gguf { keys, tensors: mut second } = converted("llama");
    let total = second.len();
    let third = second.split_off("blk.1");
    let with = |tensors| Gguf { tensors, ..Gguf::default() };
    let mut parts = [Gguf { keys, ..Gguf::default() }, with(second), with(third)];
    for (index, part) in parts.iter_mut().enumerate() {
        *part = part.clone().set_all("split", json!({"no": index, "count": 3, "tensors.count": total}));
    }
    edit(&mut parts);
    let folder = TempDir::new().unwrap();
    let paths = [1, 2, 3].map(|number| folder.path().join(format!("tiny-0000{number}-of-00003.gguf")));
    paths.iter().zip(parts).for_each(|(path, part)| fs::write(path, part.bytes()).unwrap());
    (folder, paths)
}

#[test]
fn any_part_opens_the_whole_model() {
    let (_folder, paths) = split(|_| ());
    for path in paths {
        assert_same(Checkpoint::open(path).unwrap().architecture(), tiny("llama").architecture());
    }
}

#[test]
fn a_part_that_is_missing_misnamed_or_cut_off_is_named() {
    let (folder, [first, second, third]) = split(|_| ());
    let whole = fs::read(&third).unwrap();
    fs::write(&third, &whole[..whole.len() - 1]).unwrap();
    assert_says(Checkpoint::open(&first), "tiny-00003-of-00003.gguf is cut off");
    fs::rename(&second, &third).unwrap();
    assert_says(Checkpoint::open(&first), "tiny-00002-of-00003.gguf is missing");
    fs::write(&second, whole).unwrap();
    assert_says(Checkpoint::open(&first), "do not match its name");
    let renamed = folder.path().join("tiny.gguf");
    fs::rename(&first, &renamed).unwrap();
    assert_says(Checkpoint::open(renamed), "must end in `-00001-of-00003.gguf`");
}

#[test]
fn parts_must_hold_each_tensor_once() {
    let (_folder, [first, ..]) = split(|[_, second, third]| third.tensors.extend(second.tensors.clone()));
    assert_says(Checkpoint::open(first), "is stored twice");
    let (_folder, [first, ..]) = split(|[_, second, _]| drop(second.tensors.pop_first()));
    assert_says(Checkpoint::open(first), "hold 19 tensors and should hold 20");
}
