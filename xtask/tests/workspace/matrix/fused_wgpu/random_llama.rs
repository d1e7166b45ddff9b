//! Checkpoints in shapes that the tiny ones lack.

use std::fs;

use decode_checkpoint::Checkpoint;
use decode_core::Rng;
use half::{bf16, f16};
use serde_json::{Map, json};

const HIDDEN: usize = 24;
const HEADS: usize = 4;
const KV_HEADS: usize = 2;

/// A Llama of one layer, with random weights in bf16.
#[derive(Clone, Copy)]
pub(super) struct RandomLlama {
    pub(super) vocab_size: usize,
    pub(super) head_dim: usize,
    pub(super) inner: usize,
    /// The key and gate matrices are in f16.
    pub(super) mixes_widths: bool,
}

impl Default for RandomLlama {
    fn default() -> Self {
        Self { vocab_size: 384, head_dim: 8, inner: 16, mixes_widths: false }
    }
}

impl RandomLlama {
    pub(super) fn save(self) -> Checkpoint {
        let Self { vocab_size, head_dim, inner, mixes_widths } = self;
        let name = format!("llama-{vocab_size}-{head_dim}-{inner}-{mixes_widths}");
        let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(&folder).unwrap();
        let config = json!({
            "model_type": "llama", "vocab_size": vocab_size, "hidden_size": HIDDEN, "intermediate_size": inner,
            "num_hidden_layers": 1, "num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS, "head_dim": head_dim,
            "max_position_embeddings": 2048, "tie_word_embeddings": true,
        });
        fs::write(folder.join("config.json"), config.to_string()).unwrap();
        fs::write(folder.join("model.safetensors"), self.safetensors()).unwrap();
        fs::copy(crate::matrix::models::tiny("llama/tokenizer.json"), folder.join("tokenizer.json")).unwrap();
        Checkpoint::open(folder).unwrap()
    }

    fn safetensors(self) -> Vec<u8> {
        let (queries, keys) = (HEADS * self.head_dim, KV_HEADS * self.head_dim);
        let shapes: [(&str, &[usize]); 11] = [
            ("embed_tokens", &[self.vocab_size, HIDDEN]),
            ("layers.0.input_layernorm", &[HIDDEN]),
            ("layers.0.self_attn.q_proj", &[queries, HIDDEN]),
            ("layers.0.self_attn.k_proj", &[keys, HIDDEN]),
            ("layers.0.self_attn.v_proj", &[keys, HIDDEN]),
            ("layers.0.self_attn.o_proj", &[HIDDEN, queries]),
            ("layers.0.post_attention_layernorm", &[HIDDEN]),
            ("layers.0.mlp.gate_proj", &[self.inner, HIDDEN]),
            ("layers.0.mlp.up_proj", &[self.inner, HIDDEN]),
            ("layers.0.mlp.down_proj", &[HIDDEN, self.inner]),
            ("norm", &[HIDDEN]),
        ];
        let (mut rng, mut header, mut data) = (Rng::new(3), Map::new(), Vec::new());
        for (name, shape) in shapes {
            let is_f16 = self.mixes_widths && (name.ends_with("k_proj") || name.ends_with("gate_proj"));
            let start = data.len();
            for _ in 0..shape.iter().product() {
                let weight = 2.0 * rng.uniform() as f32 - 1.0;
                data.extend(if is_f16 {
                    f16::from_f32(weight).to_le_bytes()
                } else {
                    bf16::from_f32(weight).to_le_bytes()
                });
            }
            let dtype = if is_f16 { "F16" } else { "BF16" };
            let entry = json!({"dtype": dtype, "shape": shape, "data_offsets": [start, data.len()]});
            header.insert(format!("model.{name}.weight"), entry);
        }
        let header = serde_json::to_vec(&header).unwrap();
        [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat()
    }
}
