//! Reading matrices, and refusing damaged files.

use decode_checkpoint::{Checkpoint, Dtype};
use serde_json::{Map, Value, json};

use crate::common::{Folder, assert_says};
use crate::gguf::writer::{layer, projections};

const WEIGHTS: &str = "model.safetensors";
const EMBEDDING: &str = "model.embed_tokens.weight";

pub(crate) fn stored(header: &Map<String, Value>, data: &[u8], name: &str) -> Vec<u8> {
    let [start, end] = serde_json::from_value(header[name]["data_offsets"].clone()).unwrap();
    data[start..end].to_vec()
}

pub(crate) fn append(header: &mut Map<String, Value>, data: &mut Vec<u8>, name: &str, mut entry: Value, bytes: &[u8]) {
    entry["data_offsets"] = json!([data.len(), data.len() + bytes.len()]);
    header.insert(name.into(), entry);
    data.extend(bytes);
}

/// Takes a tensor's bytes out. The format allows no gap.
pub(crate) fn remove(header: &mut Map<String, Value>, data: &mut Vec<u8>, name: &str) -> Vec<u8> {
    let [start, end]: [usize; 2] = serde_json::from_value(header.remove(name).unwrap()["data_offsets"].take()).unwrap();
    for offsets in header.values_mut().filter_map(|entry| entry.get_mut("data_offsets")) {
        let old: [usize; 2] = serde_json::from_value(offsets.take()).unwrap();
        *offsets = json!(old.map(|offset| if offset >= end { offset - (end - start) } else { offset }));
    }
    data.drain(start..end).collect()
}

#[test]
fn rows_are_the_stored_bytes() {
    for (model, dtype) in [("llama", Dtype::Bf16), ("qwen3", Dtype::F16)] {
        let folder = Folder::tiny(model);
        let (header, data) = folder.weights(WEIGHTS);
        let (stored, matrix) =
            (stored(&header, &data, EMBEDDING), folder.open().unwrap().architecture().embedding.clone());
        assert_eq!(matrix.dtype(), dtype);
        let (mut bytes, row) = (vec![9; 100_000], matrix.cols() * 2);
        for rows in [3..7, 0..384, 384..384] {
            matrix.read_rows(rows.clone(), &mut bytes).unwrap();
            assert_eq!(bytes, stored[rows.start * row..rows.end * row]);
        }
        assert_says(matrix.read_rows(380..385, &mut bytes), "384 rows");
        let widen = |&bits: &[u8; 2]| match dtype {
            Dtype::F16 => half::f16::from_le_bytes(bits).to_f32(),
            _ => f32::from_le_bytes([0, 0, bits[0], bits[1]]),
        };
        assert_eq!(matrix.to_f32().unwrap(), stored.as_chunks().0.iter().map(widen).collect::<Vec<_>>());
    }
}

#[test]
fn gpt2_attention_is_split_and_transposed() {
    const FUSED: &str = "h.1.attn.c_attn.weight";
    let halved = Folder::tiny("gpt2").edit_weights(|header, data| {
        let bytes = remove(header, data, FUSED);
        append(header, data, FUSED, json!({"dtype": "F16", "shape": [64, 192]}), &bytes[..bytes.len() / 2]);
    });
    for (folder, size) in [(Folder::tiny("gpt2"), 4), (halved, 2)] {
        let (header, data) = folder.weights(WEIGHTS);
        let (fused, bias) = (stored(&header, &data, FUSED), stored(&header, &data, "h.1.attn.c_attn.bias"));
        let checkpoint = folder.open().unwrap();
        let blocks = &checkpoint.architecture().blocks;
        for (part, (_, projection)) in projections(&blocks[2].block).into_iter().take(3).enumerate() {
            let mut bytes = Vec::new();
            projection.weight.read_rows(5..42, &mut bytes).unwrap();
            let places = (5..42).flat_map(|output| (0..64).map(move |input| input * 192 + part * 64 + output));
            assert_eq!(bytes, places.flat_map(|place| &fused[place * size..][..size]).copied().collect::<Vec<_>>());
            assert_eq!(projection.bias.as_ref().unwrap()[0].to_le_bytes(), bias[part * 256..][..4]);
        }
        let up = &layer(checkpoint.architecture(), 1).1.up.weight;
        assert_eq!((up.rows(), up.cols()), (256, 64));
    }
}

#[test]
fn gpt2_may_have_a_prefix_and_mask_buffers() {
    let folder = Folder::tiny("gpt2").edit_weights(|header, data| {
        header.remove("__metadata__");
        append(header, data, "h.0.attn.bias", json!({"dtype": "BOOL", "shape": [1]}), &[1]);
        *header = header.iter().map(|(name, entry)| (format!("transformer.{name}"), entry.clone())).collect();
    });
    assert_eq!(folder.open().unwrap().architecture().blocks.len(), 4);
}

#[test]
fn a_tied_head_is_the_embedding_however_it_is_stored() {
    let has_head = |folder: Folder| folder.open().map(|checkpoint| checkpoint.architecture().head.is_some());
    assert!(!has_head(Folder::tiny("llama")).unwrap());
    assert!(has_head(Folder::tiny("llama3")).unwrap());
    assert_says(has_head(Folder::tiny("llama").config(json!({"tie_word_embeddings": false}))), "lm_head.weight");

    let stored_twice = || {
        Folder::tiny("llama").edit_weights(|header, data| {
            let (entry, bytes) = (header[EMBEDDING].clone(), stored(header, data, EMBEDDING));
            append(header, data, "lm_head.weight", entry, &bytes);
        })
    };
    assert!(!has_head(stored_twice()).unwrap());
    assert!(!has_head(stored_twice().edit_weights(|header, data| drop(remove(header, data, EMBEDDING)))).unwrap());
    assert!(has_head(Folder::tiny("qwen2").config(json!({"tie_word_embeddings": true}))).unwrap(), "they differ");
    for row in [0, 1, 200, 383] {
        let changed = stored_twice().edit_weights(|_, data| *data.iter_mut().nth_back(row * 96 * 2).unwrap() ^= 1);
        assert!(has_head(changed).unwrap(), "row {row} from the end");
    }
}

#[test]
fn a_cut_off_file_is_refused_at_any_length() {
    let whole = Folder::tiny("llama").read(WEIGHTS);
    for length in [0, 7, 8, 100, whole.len() / 2, whole.len() - 1] {
        let folder = Folder::tiny("llama").write(WEIGHTS, &whole[..length]);
        assert_says(folder.open(), &format!("model.safetensors is cut off: it has {length} bytes"));
    }
    let folder = Folder::tiny("llama");
    let matrix = folder.open().unwrap().architecture().embedding.clone();
    let _folder = folder.write(WEIGHTS, []);
    assert_says(matrix.to_f32(), "cut off");
}

#[test]
fn damaged_weights_are_refused() {
    let edited = |key, value| Folder::tiny("llama").edit_weights(|header, _| header[EMBEDDING][key] = value).open();
    assert_says(edited("dtype", json!("I16")), "I16 numbers");
    assert_says(edited("dtype", json!("F32")), "invalid shape, data type, or offset");
    assert_says(edited("data_offsets", json!([0, u64::MAX])), "its header: invalid");
    assert_says(edited("data_offsets", json!([9, 2])), "invalid offset for tensor");
    assert_says(Folder::tiny("llama").write(WEIGHTS, "<!doctype html>").open(), "not in safetensors format");
    assert_says(Folder::tiny("llama").write(WEIGHTS, "version 1\noid sha256:0\n").open(), "git lfs pull");
    let outside = json!({"weight_map": {"a": "../model.safetensors"}});
    assert_says(Folder::tiny("llama3").set("model.safetensors.index.json", outside).open(), "not a file beside it");
}

#[test]
fn a_missing_file_is_named() {
    let files = [("llama", "config.json"), ("llama", "tokenizer.json"), ("llama", WEIGHTS)];
    for (model, file) in files.into_iter().chain([("llama3", "model-00002-of-00002.safetensors")]) {
        assert_says(Folder::tiny(model).remove(file).open(), &format!("has no {file}"));
    }
    assert_says(Checkpoint::open(Folder::tiny("llama").path().join(WEIGHTS)), "is a file");
}
