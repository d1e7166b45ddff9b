use decode_checkpoint::{Checkpoint, Dtype, Loader};
use decode_core::Vocabulary;
use tempfile::TempDir;

use super::writer::{BF16, F16, Gguf, layer};
use super::{converted, open, tiny};
use crate::common::assert_says;
use crate::compare::assert_same;

#[test]
fn every_family_gives_the_checkpoint_that_was_converted() {
    for name in ["llama", "llama3", "qwen2", "qwen3", "gpt2"] {
        let (actual, expected) = (open(&converted(name)).unwrap(), tiny(name));
        assert_same(actual.architecture(), expected.architecture());
        assert_eq!(actual.tokenizer().fingerprint(), expected.tokenizer().fingerprint(), "{name}");
        let text = "The river runs past the café,  12 times.\n";
        assert_eq!(actual.tokenizer().encode(text).unwrap(), expected.tokenizer().encode(text).unwrap());
    }
}

#[test]
fn half_precision_keeps_its_width() {
    for (name, type_id, dtype) in [("llama", BF16, Dtype::Bf16), ("qwen3", F16, Dtype::F16)] {
        let checkpoint = open(&Gguf::convert(&tiny(name), type_id)).unwrap();
        assert_same(checkpoint.architecture(), tiny(name).architecture());
        let matrix = &layer(checkpoint.architecture(), 0).0.query.weight;
        assert_eq!((matrix.dtype(), matrix.block_type()), (dtype, None));
        assert_says(matrix.read_blocks(0..1, &mut Vec::new()), "not quantised");
    }
}

#[test]
fn a_llama_has_its_biases_unpaired_too_whether_or_not_attention_is_fused() {
    let expected = tiny("qwen2");
    let model = expected.architecture();
    let mut gguf = converted("qwen2").set("general.architecture", "llama");
    gguf.keys = gguf.keys.into_iter().map(|(key, value)| (key.replace("qwen2.", "llama."), value)).collect();
    (0..model.blocks.len() / 2).for_each(|index| gguf.pair_rows(index, layer(model, 0).0.head_dim));
    gguf.fuse_attention(1);
    assert_same(open(&gguf).unwrap().architecture(), model);
}

#[test]
fn any_alignment_and_version_2_are_read() {
    for alignment in [8, 4096] {
        let mut bytes = converted("llama").set("general.alignment", alignment).bytes();
        bytes[4] = 2;
        let checkpoint = Checkpoint::open(super::writer::container::write(&bytes)).unwrap();
        assert_same(checkpoint.architecture(), tiny("llama").architecture());
    }
}

#[test]
fn a_file_is_known_by_its_first_bytes_whatever_its_name() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("sha256-0123");
    std::fs::write(&path, converted("llama").bytes()).unwrap();
    assert_eq!(Checkpoint::open(&path).unwrap().folder(), folder.path());
    assert!(Loader::names_gguf(&path));
    assert!(!Loader::names_gguf(folder.path()));
    assert!(!Loader::names_gguf(folder.path().join("absent.gguf")));
}
