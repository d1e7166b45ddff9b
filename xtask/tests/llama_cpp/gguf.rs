//! Writes the GGUF files that the tests need: a Llama checkpoint converted, or random weights of another architecture.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufWriter, Write};

use decode_checkpoint::{Checkpoint, Matrix};
use decode_core::Rng;
use half::f16;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

const ALIGNMENT: usize = 32;

#[derive(Clone)]
struct Tensor {
    /// The fastest dimension first.
    shape: Vec<usize>,
    is_f16: bool,
    bytes: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Gguf {
    metadata: BTreeMap<String, Value>,
    tensors: BTreeMap<String, Tensor>,
}

impl Gguf {
    /// A tied Llama without rotary scaling, at f16.
    pub fn llama(checkpoint: &Checkpoint) -> Self {
        let (model, config) = (checkpoint.architecture(), read_json(checkpoint, "config.json"));
        let mut gguf = Self::new(
            "llama",
            checkpoint,
            json!({
                "block_count": model.layers.len(),
                "feed_forward_length": model.layers[0].up.weight.rows(),
                "attention.head_count": model.heads,
                "attention.head_count_kv": model.kv_heads,
                "rope.freq_base": config["rope_theta"].as_f64(),
            }),
        );
        gguf.matrix("token_embd", &model.embedding, None);
        gguf.vector("output_norm.weight", &[model.hidden], &model.final_norm.weight);
        for (index, layer) in model.layers.iter().enumerate() {
            for (name, norm) in [("attn_norm", &layer.attention_norm), ("ffn_norm", &layer.mlp_norm)] {
                gguf.vector(&format!("blk.{index}.{name}.weight"), &[model.hidden], &norm.weight);
            }
            let (turned, gate) = (Some(model.head_dim), layer.gate.as_ref().unwrap());
            for (name, projection, head_dim) in [
                ("attn_q", &layer.query, turned),
                ("attn_k", &layer.key, turned),
                ("attn_v", &layer.value, None),
                ("attn_output", &layer.output, None),
                ("ffn_gate", gate, None),
                ("ffn_up", &layer.up, None),
                ("ffn_down", &layer.down, None),
            ] {
                gguf.matrix(&format!("blk.{index}.{name}"), &projection.weight, head_dim);
            }
        }
        gguf
    }

    /// A recurrent model with the tokenizer and width of `like`.
    pub fn mamba(like: &Checkpoint) -> Self {
        let (hidden, conv, state, rank) = (like.architecture().hidden, 4, 16, 8);
        let inner = 2 * hidden;
        let sizes = json!({"block_count": 2, "ssm.conv_kernel": conv, "ssm.inner_size": inner, "ssm.state_size": state, "ssm.time_step_rank": rank});
        Self::new("mamba", like, sizes).random(
            like,
            &[
                ("attn_norm.weight", &[hidden]),
                ("ssm_in.weight", &[hidden, 2 * inner]),
                ("ssm_conv1d.weight", &[conv, inner]),
                ("ssm_conv1d.bias", &[inner]),
                ("ssm_x.weight", &[inner, rank + 2 * state]),
                ("ssm_dt.weight", &[rank, inner]),
                ("ssm_dt.bias", &[inner]),
                ("ssm_a", &[state, inner]),
                ("ssm_d", &[inner]),
                ("ssm_out.weight", &[inner, hidden]),
            ],
        )
    }

    /// A model whose layers attend to the last `window` tokens.
    pub fn gemma3(like: &Checkpoint, window: usize) -> Self {
        let hidden = like.architecture().hidden;
        let (norm, square, head) = (&[hidden][..], &[hidden, hidden][..], &[hidden / 3][..]);
        let sizes = json!({"block_count": 2, "feed_forward_length": hidden, "attention.head_count": 3, "attention.sliding_window": window});
        let mut layer = vec![("attn_q_norm.weight", head), ("attn_k_norm.weight", head)];
        layer.extend(
            ["attn_norm.weight", "post_attention_norm.weight", "ffn_norm.weight", "post_ffw_norm.weight"]
                .map(|name| (name, norm)),
        );
        layer.extend(
            ["attn_q.weight", "attn_k.weight", "attn_v.weight", "attn_output.weight"].map(|name| (name, square)),
        );
        layer.extend(["ffn_gate.weight", "ffn_up.weight", "ffn_down.weight"].map(|name| (name, square)));
        Self::new("gemma3", like, sizes).random(like, &layer)
    }

    fn new(architecture: &str, checkpoint: &Checkpoint, sizes: Value) -> Self {
        let model = checkpoint.architecture();
        let mut gguf = Self::default().set("general.architecture", architecture);
        let shared = json!({"context_length": model.context, "embedding_length": model.hidden, "attention.layer_norm_rms_epsilon": model.final_norm.epsilon});
        for (key, value) in [sizes, shared].iter().flat_map(|keys| keys.as_object().unwrap()) {
            gguf = gguf.set(&format!("{architecture}.{key}"), value.clone());
        }
        gguf.with_tokenizer(checkpoint)
    }

    fn with_tokenizer(mut self, checkpoint: &Checkpoint) -> Self {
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
        for (key, value) in keys.as_object().unwrap() {
            self = self.set(&format!("tokenizer.ggml.{key}"), value.clone());
        }
        self.set("tokenizer.chat_template", read_json(checkpoint, "tokenizer_config.json")["chat_template"].clone())
    }

    /// Sets a key, or with null removes it.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self.metadata.retain(|_, value| !value.is_null());
        self
    }

    pub fn rename_token(mut self, id: usize, piece: &str) -> Self {
        self.metadata.get_mut("tokenizer.ggml.tokens").unwrap()[id] = piece.into();
        self
    }

    fn random(mut self, like: &Checkpoint, layer: &[(&str, &[usize])]) -> Self {
        let (mut rng, model) = (Rng::new(1), like.architecture());
        self.matrix("token_embd", &model.embedding, None);
        self.vector("output_norm.weight", &[model.hidden], &model.final_norm.weight);
        for (index, (name, shape)) in (0..2).flat_map(|index| layer.iter().map(move |tensor| (index, tensor))) {
            // A state decays only with a negative rate.
            let centre = if name.contains("norm") { 1.0 } else { -f32::from(*name == "ssm_a") };
            let number = |_| centre + (rng.uniform() as f32 - 0.5) * 3.0 / (shape[0] as f32).sqrt();
            self.vector(
                &format!("blk.{index}.{name}"),
                shape,
                &(0..shape.iter().product()).map(number).collect::<Vec<_>>(),
            );
        }
        self
    }

    fn vector(&mut self, name: &str, shape: &[usize], values: &[f32]) {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.tensors.insert(name.into(), Tensor { shape: shape.to_vec(), is_f16: false, bytes });
    }

    /// In heads that are turned, llama.cpp pairs neighbouring dimensions rather than the two halves.
    fn matrix(&mut self, name: &str, matrix: &Matrix, turned_head: Option<usize>) {
        let (values, cols) = (matrix.to_f32().unwrap(), matrix.cols());
        let mut bytes = Vec::with_capacity(2 * values.len());
        for row in 0..matrix.rows() {
            let source = turned_head.map_or(row, |head| row / head * head + row % head / 2 + row % 2 * head / 2);
            for &value in &values[source * cols..][..cols] {
                bytes.extend_from_slice(&f16::from_f32(value).to_le_bytes());
            }
        }
        self.tensors.insert(format!("{name}.weight"), Tensor { shape: vec![cols, matrix.rows()], is_f16: true, bytes });
    }

    pub fn write(&self) -> NamedTempFile {
        let mut head = b"GGUF\x03\0\0\0".to_vec();
        put_size(&mut head, self.tensors.len());
        put_size(&mut head, self.metadata.len());
        for (key, value) in &self.metadata {
            put(&mut head, &json!(key));
            head.extend(type_of(value, false).to_le_bytes());
            put(&mut head, value);
        }
        let mut offset = 0;
        for (name, tensor) in &self.tensors {
            put(&mut head, &json!(name));
            head.extend((tensor.shape.len() as u32).to_le_bytes());
            tensor.shape.iter().for_each(|&size| put_size(&mut head, size));
            head.extend(u32::from(tensor.is_f16).to_le_bytes());
            put_size(&mut head, offset);
            offset += tensor.bytes.len().next_multiple_of(ALIGNMENT);
        }
        let mut out = BufWriter::new(NamedTempFile::new().unwrap());
        for part in [&head].into_iter().chain(self.tensors.values().map(|tensor| &tensor.bytes)) {
            out.write_all(part).unwrap();
            out.write_all(&[0; ALIGNMENT][..part.len().next_multiple_of(ALIGNMENT) - part.len()]).unwrap();
        }
        out.into_inner().unwrap()
    }
}

fn read_json(checkpoint: &Checkpoint, file: &str) -> Value {
    fs::read(checkpoint.folder().join(file)).map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap())
}

/// GGUF's number for a type. llama.cpp wants a single whole number as u32, and a list of them as i32.
fn type_of(value: &Value, in_list: bool) -> u32 {
    match value {
        Value::Number(number) if number.is_f64() => 6,
        Value::Number(_) => 4 + u32::from(in_list),
        Value::Bool(_) => 7,
        Value::String(_) => 8,
        _ => 9,
    }
}

fn put(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Number(number) if number.is_f64() => out.extend((number.as_f64().unwrap() as f32).to_le_bytes()),
        Value::Number(number) => out.extend((number.as_u64().unwrap() as u32).to_le_bytes()),
        Value::Bool(flag) => out.push(u8::from(*flag)),
        Value::String(text) => {
            put_size(out, text.len());
            out.extend(text.bytes());
        }
        list => {
            let items = list.as_array().unwrap();
            out.extend(type_of(&items[0], true).to_le_bytes());
            put_size(out, items.len());
            items.iter().for_each(|item| put(out, item));
        }
    }
}

fn put_size(out: &mut Vec<u8>, size: usize) {
    out.extend((size as u64).to_le_bytes());
}
