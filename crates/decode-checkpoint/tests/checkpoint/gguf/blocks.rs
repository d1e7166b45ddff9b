use decode_checkpoint::{BlockType, Dtype};
use decode_core::Rng;
use serde_json::json;

use super::writer::{F32, Gguf, Tensor, layer};
use super::{open, recorded, tiny};

#[test]
fn blocks_give_the_numbers_of_the_gguf_package() {
    let recorded = recorded("blocks.json");
    for block_type in BlockType::ALL {
        let case = &recorded[block_type.to_string()];
        let [bytes, expected] = ["bytes", "values"].map(|key| {
            let hex = case[key].as_str().unwrap();
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect::<Vec<_>>()
        });
        let mut values = Vec::new();
        block_type.dequantize(&bytes, &mut values);
        let expected: Vec<_> = expected.as_chunks().0.iter().map(|&bits| f32::from_le_bytes(bits)).collect();
        assert!(expected.len() >= 2 * block_type.numbers() && case["id"] == block_type.id());
        assert_eq!(values, expected, "{block_type}");
    }
}

const WIDTH: usize = 512;
const HEAD_DIM: usize = 8;
const QUERIES: usize = 3 * HEAD_DIM;

/// A Llama of one layer that is wide enough for any block, with `query` in it and zeros elsewhere.
fn llama_with_query(query: Tensor) -> Gguf {
    let sizes = json!({
        "embedding_length": WIDTH,
        "block_count": 1,
        "feed_forward_length": 2,
        "attention.head_count": QUERIES / HEAD_DIM,
        "attention.key_length": HEAD_DIM,
    });
    let like = tiny("llama");
    let mut gguf = Gguf::with_sizes_of(&like, "llama").set_all("llama", sizes);
    for (name, shape) in [
        ("token_embd", &[WIDTH, like.architecture().vocab_size][..]),
        ("output_norm", &[WIDTH]),
        ("blk.0.attn_norm", &[WIDTH]),
        ("blk.0.attn_k", &[WIDTH, QUERIES]),
        ("blk.0.attn_v", &[WIDTH, QUERIES]),
        ("blk.0.attn_output", &[QUERIES, WIDTH]),
        ("blk.0.ffn_norm", &[WIDTH]),
        ("blk.0.ffn_gate", &[WIDTH, 2]),
        ("blk.0.ffn_up", &[WIDTH, 2]),
        ("blk.0.ffn_down", &[2, WIDTH]),
    ] {
        let bytes = vec![0; 4 * shape.iter().product::<usize>()];
        gguf.tensors.insert(format!("{name}.weight"), Tensor { shape: shape.to_vec(), type_id: F32, bytes });
    }
    gguf.tensors.insert("blk.0.attn_q.weight".into(), query);
    gguf.pair_rows(0, HEAD_DIM);
    gguf
}

#[test]
fn any_rows_of_a_quantised_query_come_unpaired_as_blocks_and_as_numbers() {
    let mut rng = Rng::new(1);
    for &block_type in BlockType::ALL {
        let row_bytes = WIDTH / block_type.numbers() * block_type.bytes();
        let blocks: Vec<u8> = (0..QUERIES * row_bytes).map(|_| (rng.uniform() * 256.0) as u8).collect();
        let gguf =
            llama_with_query(Tensor { shape: vec![WIDTH, QUERIES], type_id: block_type.id(), bytes: blocks.clone() });
        let matrix = layer(open(&gguf).unwrap().architecture(), 0).0.query.weight.clone();
        assert_eq!((matrix.block_type(), matrix.dtype()), (Some(block_type), Dtype::F32));

        let mut bytes = vec![9; 100_000];
        for rows in [0..QUERIES, 3..4, 5..19, 8..16, QUERIES..QUERIES] {
            let expected = &blocks[rows.start * row_bytes..rows.end * row_bytes];
            matrix.read_blocks(rows.clone(), &mut bytes).unwrap();
            assert!(bytes == expected, "{block_type} {rows:?}");
            matrix.some_rows(rows.clone()).read_blocks(0..rows.len(), &mut bytes).unwrap();
            assert!(bytes == expected, "{block_type} {rows:?} as a view");

            let mut values = Vec::new();
            block_type.dequantize(expected, &mut values);
            matrix.read_rows(rows.clone(), &mut bytes).unwrap();
            assert!(bytes.iter().copied().eq(values.into_iter().flat_map(f32::to_le_bytes)), "{block_type} {rows:?}");
        }
    }
}
