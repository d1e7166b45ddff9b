use decode_checkpoint::{Architecture, Checkpoint, Dtype, Loader, Matrix, Positions};
use decode_core::Vocabulary;
use tempfile::TempDir;

use super::writer::{BF16, F16, Gguf, projections};
use super::{converted, open, tiny};
use crate::common::assert_says;

#[track_caller]
fn assert_same_matrix(actual: &Matrix, expected: &Matrix) {
    assert_eq!((actual.rows(), actual.cols()), (expected.rows(), expected.cols()));
    assert!(actual.to_f32().unwrap() == expected.to_f32().unwrap());
}

pub(crate) fn assert_same(actual: &Architecture, expected: &Architecture) {
    let sizes = |model: &Architecture| {
        let Architecture { vocab_size, context, hidden, heads, kv_heads, head_dim, activation, .. } = *model;
        let norms: Vec<_> = model
            .layers
            .iter()
            .map(|one| (&one.attention_norm, &one.query_norm, &one.key_norm, &one.mlp_norm))
            .collect();
        format!("{:?}", (vocab_size, context, hidden, heads, kv_heads, head_dim, activation, norms, &model.final_norm))
    };
    assert_eq!(sizes(actual), sizes(expected));
    assert_same_matrix(&actual.embedding, &expected.embedding);
    let [actual_head, expected_head] = [actual, expected].map(|model| model.head.as_ref().unwrap_or(&model.embedding));
    assert_same_matrix(actual_head, expected_head);
    match (&actual.positions, &expected.positions) {
        (Positions::Learned(actual), Positions::Learned(expected)) => assert_same_matrix(actual, expected),
        (Positions::Rotary(actual), Positions::Rotary(expected)) => {
            assert_eq!(actual.len(), expected.len());
            assert!(actual.iter().zip(expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-6), "{actual:?} {expected:?}");
        }
        other => panic!("{other:?}"),
    }
    for (actual, expected) in actual.layers.iter().zip(&expected.layers) {
        assert_eq!(actual.gate.is_some(), expected.gate.is_some());
        for ((name, actual), (_, expected)) in projections(actual).into_iter().zip(projections(expected)) {
            assert_same_matrix(&actual.weight, &expected.weight);
            assert_eq!(actual.bias, expected.bias, "{name}");
        }
    }
}

#[test]
fn every_family_gives_the_checkpoint_that_was_converted() {
    for name in ["llama", "llama3", "qwen2", "qwen3", "gpt2"] {
        let (actual, expected) = (open(&converted(name)).unwrap(), tiny(name));
        assert_same(actual.architecture(), expected.architecture());
        assert_eq!(actual.tokenizer().fingerprint(), expected.tokenizer().fingerprint(), "{name}");
        let text = "The river runs past the café,  12 times.\n";
        assert_eq!(actual.tokenizer().encode(text).unwrap(), expected.tokenizer().encode(text).unwrap());
        actual.architecture().check_features(&[]).unwrap();
    }
}

#[test]
fn half_precision_keeps_its_width() {
    for (name, type_id, dtype) in [("llama", BF16, Dtype::Bf16), ("qwen3", F16, Dtype::F16)] {
        let checkpoint = open(&Gguf::convert(&tiny(name), type_id)).unwrap();
        assert_same(checkpoint.architecture(), tiny(name).architecture());
        let matrix = &checkpoint.architecture().layers[0].query.weight;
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
    (0..model.layers.len()).for_each(|layer| gguf.pair_rows(layer, model.head_dim));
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
