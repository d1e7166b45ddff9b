//! Writes GGUF files for tests: a checkpoint converted as llama.cpp's converter would.

#![allow(dead_code, reason = "each test binary uses a part")]

#[path = "../../../../decode-files/tests/common/gguf.rs"]
pub(crate) mod container;

use std::fs;

use decode_checkpoint::{Architecture, Attention, Block, Checkpoint, KeysAndValues, Matrix, Mlp, Norm, Projection};
use half::{bf16, f16};
use serde_json::{Value, json};

pub(crate) use self::container::{Gguf, Tensor};

/// GGML's numbers for the plain types.
pub(crate) const F32: u32 = 0;
pub(crate) const F16: u32 = 1;
pub(crate) const BF16: u32 = 30;

impl Tensor {
    pub(crate) fn new(shape: &[usize], type_id: u32, values: &[f32]) -> Self {
        let values = values.iter().copied();
        let bytes = match type_id {
            F16 => values.flat_map(|value| f16::from_f32(value).to_le_bytes()).collect(),
            BF16 => values.flat_map(|value| bf16::from_f32(value).to_le_bytes()).collect(),
            _ => values.flat_map(f32::to_le_bytes).collect(),
        };
        Self { shape: shape.to_vec(), type_id, bytes }
    }
}

impl Gguf {
    /// A checkpoint from a folder, with its matrices in the plain type `type_id`.
    pub(crate) fn convert(checkpoint: &Checkpoint, type_id: u32) -> Self {
        let (model, config) = (checkpoint.architecture(), read_json(checkpoint, "config.json"));
        let family = config["model_type"].as_str().unwrap();
        let (attention, mlp) = layer(model, 0);
        let mut gguf = Self::with_sizes_of(checkpoint, family).set_all(
            family,
            json!({
                "block_count": model.blocks.len() / 2,
                "feed_forward_length": mlp.up.weight.rows(),
                "attention.head_count": attention.heads,
                "attention.head_count_kv": attention.kv_heads,
                "attention.key_length": attention.head_dim,
                "attention.value_length": attention.head_dim,
                "rope.freq_base": config["rope_theta"].as_f64(),
            }),
        );
        gguf.matrix("token_embd", &model.embedding, type_id);
        gguf.norm("output_norm", &model.final_norm);
        if let Some(head) = &model.head {
            gguf.matrix("output", head, type_id);
        }
        if let Some(positions) = &model.positions {
            gguf.matrix("position_embd", positions, F32);
        }
        if config["rope_scaling"].is_object() {
            let (theta, scaled) = (config["rope_theta"].as_f64().unwrap() as f32, &model.rotaries[0].frequencies);
            let divisor = |(pair, scaled_one)| theta.powf(-(pair as f32) / scaled.len() as f32) / scaled_one;
            gguf.vector("rope_freqs.weight", &scaled.iter().enumerate().map(divisor).collect::<Vec<_>>());
        }
        for index in 0..model.blocks.len() / 2 {
            gguf.layer(model, index, type_id);
            if family == "llama" {
                gguf.pair_rows(index, attention.head_dim);
            } else if family == "gpt2" {
                gguf.fuse_attention(index);
            }
        }
        gguf
    }

    /// A model of some family with the context, width and tokenizer of `checkpoint`, and no tensors yet.
    pub(crate) fn with_sizes_of(checkpoint: &Checkpoint, family: &str) -> Self {
        let model = checkpoint.architecture();
        let epsilon =
            if family == "gpt2" { "attention.layer_norm_epsilon" } else { "attention.layer_norm_rms_epsilon" };
        let sizes = json!({
            "context_length": model.context,
            "embedding_length": model.hidden,
            epsilon: model.final_norm.epsilon,
        });
        Self::default().set("general.architecture", family).set_all(family, sizes).with_tokenizer(checkpoint)
    }

    fn layer(&mut self, model: &Architecture, index: usize, type_id: u32) {
        let (attention, _) = layer(model, index);
        let KeysAndValues::Own { key_norm, .. } = &attention.keys_and_values else { panic!("shared keys") };
        for (name, norm) in [
            ("attn_norm", &model.blocks[2 * index].before),
            ("attn_q_norm", &attention.query_norm),
            ("attn_k_norm", key_norm),
            ("ffn_norm", &model.blocks[2 * index + 1].before),
        ] {
            if let Some(norm) = norm {
                self.norm(&format!("blk.{index}.{name}"), norm);
            }
        }
        for (name, projection) in model.blocks[2 * index..][..2].iter().flat_map(|one| projections(&one.block)) {
            self.matrix(&format!("blk.{index}.{name}"), &projection.weight, type_id);
            if let Some(bias) = &projection.bias {
                self.vector(&format!("blk.{index}.{name}.bias"), bias);
            }
        }
    }

    /// In Llama's heads, llama.cpp turns neighbouring dimensions together rather than the two halves.
    pub(crate) fn pair_rows(&mut self, layer: usize, head_dim: usize) {
        for name in ["q.weight", "q.bias", "k.weight", "k.bias"] {
            let Some(tensor) = self.tensors.get_mut(&format!("blk.{layer}.attn_{name}")) else { continue };
            let row_bytes = tensor.bytes.len() / tensor.shape.last().unwrap();
            let mut paired = Vec::new();
            for head in tensor.bytes.chunks(head_dim * row_bytes) {
                let (first, second) = head.split_at(head.len() / 2);
                for (a, b) in first.chunks(row_bytes).zip(second.chunks(row_bytes)) {
                    paired.extend([a, b].concat());
                }
            }
            tensor.bytes = paired;
        }
    }

    /// Stores query, key and value one above another.
    pub(crate) fn fuse_attention(&mut self, layer: usize) {
        for part in ["weight", "bias"] {
            let apart = ["q", "k", "v"].map(|name| self.tensors.remove(&format!("blk.{layer}.attn_{name}.{part}")));
            let fused = apart.into_iter().flatten().reduce(|mut fused, next| {
                *fused.shape.last_mut().unwrap() += next.shape.last().unwrap();
                fused.bytes.extend(next.bytes);
                fused
            });
            self.tensors.extend(fused.map(|fused| (format!("blk.{layer}.attn_qkv.{part}"), fused)));
        }
    }

    fn with_tokenizer(self, checkpoint: &Checkpoint) -> Self {
        const NORMAL: u32 = 1;
        const CONTROL: u32 = 3;
        const USER_DEFINED: u32 = 4;
        const UNUSED: u32 = 5;
        const BYTE: u32 = 6;
        let (tokenizer, size) = (read_json(checkpoint, "tokenizer.json"), checkpoint.architecture().vocab_size);
        let is_sentencepiece = tokenizer["model"]["byte_fallback"] == true;
        let mut tokens: Vec<_> = (0..size).map(|id| (json!(format!("[PAD{id}]")), UNUSED)).collect();
        for (piece, id) in tokenizer["model"]["vocab"].as_object().unwrap() {
            let kind = if is_sentencepiece && piece.starts_with("<0x") { BYTE } else { NORMAL };
            tokens[id.as_u64().unwrap() as usize] = (json!(piece), kind);
        }
        for added in tokenizer["added_tokens"].as_array().unwrap() {
            let kind = if added["special"] == true { CONTROL } else { USER_DEFINED };
            tokens[added["id"].as_u64().unwrap() as usize] = (added["content"].clone(), kind);
        }
        let (pieces, kinds): (Vec<_>, Vec<_>) = tokens.into_iter().unzip();
        let joined = |merge: &Value| match merge {
            Value::Array(pair) => json!(format!("{} {}", pair[0].as_str().unwrap(), pair[1].as_str().unwrap())),
            text => text.clone(),
        };
        let bos = checkpoint.tokenizer().encode("").unwrap().first().copied();
        let keys = json!({
            "model": if is_sentencepiece { "llama" } else { "gpt2" },
            "pre": if tokenizer["pre_tokenizer"]["type"] == "Sequence" { "smollm" } else { "gpt-2" },
            "tokens": pieces,
            "token_type": kinds,
            "scores": (0..size).map(|id| -(id as f64)).collect::<Vec<_>>(),
            "merges": tokenizer["model"]["merges"].as_array().unwrap().iter().map(joined).collect::<Vec<_>>(),
            "add_bos_token": bos.is_some(),
            "bos_token_id": bos.unwrap_or(1),
            "eos_token_id": checkpoint.end_tokens()[0],
        });
        let template = read_json(checkpoint, "tokenizer_config.json")["chat_template"].clone();
        self.set_all("tokenizer.ggml", keys).set("tokenizer.chat_template", template)
    }

    pub(crate) fn vector(&mut self, name: &str, values: &[f32]) {
        self.tensors.insert(name.into(), Tensor::new(&[values.len()], F32, values));
    }

    pub(crate) fn matrix(&mut self, name: &str, matrix: &Matrix, type_id: u32) {
        let tensor = Tensor::new(&[matrix.cols(), matrix.rows()], type_id, &matrix.to_f32().unwrap());
        self.tensors.insert(format!("{name}.weight"), tensor);
    }

    fn norm(&mut self, name: &str, norm: &Norm) {
        self.vector(&format!("{name}.weight"), &norm.weight);
        if let Some(bias) = &norm.bias {
            self.vector(&format!("{name}.bias"), bias);
        }
    }
}

/// A layer of a model whose layers are all attention and an MLP.
pub(crate) fn layer(model: &Architecture, index: usize) -> (&Attention, &Mlp) {
    match (&model.blocks[2 * index].block, &model.blocks[2 * index + 1].block) {
        (Block::Attention(attention), Block::Mlp(mlp)) => (attention, mlp),
        (first, second) => panic!("{} and {}", first.name(), second.name()),
    }
}

/// The projections of plain attention or of an MLP, by their names in GGUF.
pub(crate) fn projections(block: &Block) -> Vec<(&'static str, &Projection)> {
    let named = match block {
        Block::Attention(Attention {
            query, keys_and_values: KeysAndValues::Own { key, value, .. }, output, ..
        }) => {
            vec![
                ("attn_q", Some(query)),
                ("attn_k", Some(key)),
                ("attn_v", value.as_ref()),
                ("attn_output", Some(output)),
            ]
        }
        Block::Mlp(Mlp { gate, up, down, .. }) => {
            vec![("ffn_gate", gate.as_ref()), ("ffn_up", Some(up)), ("ffn_down", Some(down))]
        }
        _ => Vec::new(),
    };
    named.into_iter().filter_map(|(name, projection)| Some((name, projection?))).collect()
}

fn read_json(checkpoint: &Checkpoint, file: &str) -> Value {
    fs::read(checkpoint.folder().join(file)).map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap())
}
