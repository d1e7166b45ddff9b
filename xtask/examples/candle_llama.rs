//! Runs candle's Llama, unmodified, under `Engine::new`, which gives it every request key.
//! Run `cargo run -p xtask --features candle --example candle_llama [FOLDER]`, for a checkpoint in one weights file.
//!
//! Speculation stays off, as this model gives only its last row and can only be cloned. For it to pay, `forward` must
//! give a row per token (`Span::Chain`) and the cache must drop its last tokens (`LinearModel::truncate`).

use std::sync::Arc;

use candle_core::{DType, Device, Tensor, safetensors};
use candle_transformers::models::llama::{Cache, Llama, LlamaConfig};
use decode_checkpoint::Loader;
use decode_core::{Error, Limits, Linear, LinearModel, Result, Rollback, Span};
use decode_engine::{Engine, Request};
use serde_json::json;

/// Tensors are shared, so a clone is cheap.
#[derive(Clone)]
struct Candle {
    llama: Arc<Llama>,
    empty: Cache,
    cache: Cache,
    limits: Limits,
}

impl LinearModel for Candle {
    fn limits(&self) -> Limits {
        self.limits.span(Span::LastRow).rollback(Rollback::Snapshot)
    }

    fn forward(&mut self, tokens: &[u32], position: usize) -> Result<Vec<f32>> {
        let input = Tensor::from_slice(tokens, (1, tokens.len()), &Device::Cpu).map_err(Error::other)?;
        let logits = self.llama.forward(&input, position, &mut self.cache);
        logits.and_then(|logits| logits.squeeze(0)?.to_vec1()).map_err(Error::other)
    }

    fn clear(&mut self) -> Result<()> {
        self.cache = self.empty.clone();
        Ok(())
    }

    fn fork(&self) -> Option<Self> {
        Some(self.clone())
    }
}

fn main() -> anyhow::Result<()> {
    let tiny = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/tiny/llama");
    let folder = std::path::PathBuf::from(std::env::args().nth(1).unwrap_or(tiny.into()));
    let config = serde_json::from_slice::<LlamaConfig>(&std::fs::read(folder.join("config.json"))?)?.into_config(false);
    let weights = safetensors::load(folder.join("model.safetensors"), &Device::Cpu)?;
    let llama = Arc::new(Llama::load(candle_nn::VarBuilder::from_tensors(weights, DType::F32, &Device::Cpu), &config)?);
    let cache = Cache::new(true, DType::F32, &config, &Device::Cpu)?;
    let limits = Limits::new(config.vocab_size).context(config.max_position_embeddings);
    let model = Linear::new(Candle { llama, empty: cache.clone(), cache, limits });

    // The tokenizer and the end tokens load for any architecture.
    let metadata = Loader::new().open_metadata(&folder)?;
    let mut engine = Engine::new(model, metadata.tokenizer().clone(), metadata.end_tokens());
    let mut on_our_runner = Engine::open(&folder)?;

    let request = Request::new().prompt("The sea is").max_new_tokens(24);
    for request in [
        request.clone().temperature(0.8).seed(1).stop(&["e"]),
        request.clone().json_schema(json!({"enum": ["calm", "rough"]})),
        request.key("num_beams", 4),
    ] {
        let answer = engine.generate(request.clone())?;
        println!("{:?}", answer.text());
        assert_eq!(answer.text(), on_our_runner.generate(request)?.text());
    }
    Ok(())
}
