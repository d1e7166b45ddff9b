//! Gives candle's Llama, unmodified, a sampler chain, stop strings, a grammar and beam search.
//! Run `cargo run -p xtask --features candle --example candle_llama [FOLDER]`, for a checkpoint in one weights file.
//!
//! Speculation stays off, as this model gives only its last row and can only be cloned. For it to pay, `forward` must
//! give a row per token (`Span::Chain`) and the cache must drop its last tokens (`LinearModel::truncate`).

use candle_core::{DType, Device, Tensor, safetensors};
use candle_transformers::models::llama::{Cache, Llama, LlamaConfig};
use decode_beam::{BeamOptions, BeamSearch};
use decode_core::{Decoder, Error, Limits, Linear, LinearModel, Plain, Result, Rollback, Span, Stopper};
use token_data::{Chain, Stage};

/// Tensors are shared, so a clone is cheap.
#[derive(Clone)]
struct Candle<'a> {
    llama: &'a Llama,
    empty: &'a Cache,
    cache: Cache,
    limits: Limits,
}

impl LinearModel for Candle<'_> {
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
    let folder =
        std::env::args().nth(1).unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/tiny/llama").into());
    let checkpoint = decode_checkpoint::Checkpoint::open(folder)?;
    let (folder, tokenizer) = (checkpoint.folder(), checkpoint.tokenizer());
    let config = serde_json::from_slice::<LlamaConfig>(&std::fs::read(folder.join("config.json"))?)?.into_config(false);
    let weights = safetensors::load(folder.join("model.safetensors"), &Device::Cpu)?;
    let llama = &Llama::load(candle_nn::VarBuilder::from_tensors(weights, DType::F32, &Device::Cpu), &config)?;
    let empty = &Cache::new(true, DType::F32, &config, &Device::Cpu)?;
    let limits = Limits::new(config.vocab_size).context(config.max_position_embeddings);
    let mut decoder = Decoder::new(Linear::new(Candle { llama, empty, cache: empty.clone(), limits }));

    let prompt = tokenizer.encode("The sea is")?;
    let stopper = Stopper::new(24).end_tokens(checkpoint.end_tokens().to_vec()).text(tokenizer.clone());
    let chain = Chain::new([Stage::top_k(40), Stage::temp(1.5)])?.seed(1);
    let plain = |stopper: &Stopper| Plain::new(chain.clone(), stopper.clone());

    let whole = decoder.generate(&prompt, plain(&stopper))?.sequences.remove(0).text;
    let cut = decoder.generate(&prompt, plain(&stopper.clone().stop_strings(["e"])?))?.sequences.remove(0).text;
    println!("sampled: {whole:?}\nstopped at \"e\": {cut:?}");
    assert_eq!(whole.split('e').next(), Some(&*cut));

    let grammar = decode_grammar::Compiler::new(tokenizer.clone())?.json_schema(r#"{"enum": ["calm", "rough"]}"#)?;
    let json = decoder.generate(&prompt, plain(&stopper).constraint(grammar))?.sequences.remove(0).text;
    println!("under a schema: {json}");
    assert!(["calm", "rough"].contains(&serde_json::from_str(&json)?));

    let search = || BeamSearch::new(BeamOptions::new(4), stopper.clone());
    let best = decoder.generate(&prompt, search()?)?.sequences.remove(0);
    println!("best of 4 beams: {:?}, score {}", best.tokens, best.score);
    let ours = Decoder::new(decode_cpu::CpuModel::load(&checkpoint)?).generate(&prompt, search()?)?;
    assert!((best.score - ours.sequences[0].score).abs() < 1e-3, "decode-cpu found {:?}", ours.sequences);
    Ok(())
}
