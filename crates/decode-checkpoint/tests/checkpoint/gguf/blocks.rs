use decode_checkpoint::{BlockType, Dtype};
use decode_core::Rng;
use serde_json::{from_value, json};

use super::writer::{F32, Gguf, Tensor};
use super::{open, recorded, tiny};

/// Each type, with GGML's number for it.
const TYPES: [(BlockType, u32); 9] = [
    (BlockType::Q4_0, 2),
    (BlockType::Q4_1, 3),
    (BlockType::Q5_0, 6),
    (BlockType::Q5_1, 7),
    (BlockType::Q8_0, 8),
    (BlockType::Q4K, 12),
    (BlockType::Q5K, 13),
    (BlockType::Q6K, 14),
    (BlockType::Iq4Nl, 20),
];

#[test]
fn blocks_give_the_numbers_of_the_gguf_package() {
    let recorded = recorded("blocks.json");
    for (block_type, _) in TYPES {
        let case = &recorded[block_type.to_string()];
        let mut values = Vec::new();
        block_type.dequantize(&from_value::<Vec<u8>>(case["bytes"].clone()).unwrap(), &mut values);
        assert_eq!(values.len(), 2 * block_type.numbers());
        assert_eq!(values, from_value::<Vec<f32>>(case["values"].clone()).unwrap(), "{block_type}");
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
    for (block_type, type_id) in TYPES {
        let row_bytes = WIDTH / block_type.numbers() * block_type.bytes();
        let blocks: Vec<u8> = (0..QUERIES * row_bytes).map(|_| (rng.uniform() * 256.0) as u8).collect();
        let gguf = llama_with_query(Tensor { shape: vec![WIDTH, QUERIES], type_id, bytes: blocks.clone() });
        let matrix = open(&gguf).unwrap().architecture().layers[0].query.weight.clone();
        assert_eq!((matrix.block_type(), matrix.dtype()), (Some(block_type), Dtype::F32));

        let mut bytes = vec![9; 100_000];
        for rows in [0..QUERIES, 3..4, 5..19, 8..16, QUERIES..QUERIES] {
            let expected = &blocks[rows.start * row_bytes..rows.end * row_bytes];
            matrix.read_blocks(rows.clone(), &mut bytes).unwrap();
            assert!(bytes == expected, "{block_type} {rows:?}");

            let mut values = Vec::new();
            block_type.dequantize(expected, &mut values);
            matrix.read_rows(rows.clone(), &mut bytes).unwrap();
            assert!(bytes.iter().copied().eq(values.into_iter().flat_map(f32::to_le_bytes)), "{block_type} {rows:?}");
        }
    }
}
