//! Times what the engine adds to a step: all that is not the model.
//!
//! Usage: `engine_overhead MODEL`. Prints one line of JSON, in microseconds per token.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use decode_checkpoint::Checkpoint;
use decode_core::{Limits, Model, Node, NodeId, Rows};
use decode_cpu::CpuModel;
use decode_engine::{Engine, Request};
use serde_json::json;

const TOKENS: usize = 100;

/// Adds up the time that is spent in a model.
struct Timed {
    model: CpuModel,
    total: Arc<Mutex<Duration>>,
}

impl Model for Timed {
    fn limits(&self) -> Limits {
        self.model.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> decode_core::Result<&mut dyn Rows> {
        let began = Instant::now();
        let rows = self.model.extend(nodes);
        *self.total.lock().expect("no holder panics") += began.elapsed();
        rows
    }

    fn retain(&mut self, tips: &[NodeId]) -> decode_core::Result<()> {
        self.model.retain(tips)
    }
}

fn main() -> Result<()> {
    let checkpoint = Checkpoint::open(std::env::args().nth(1).context("usage: engine_overhead MODEL")?)?;
    let in_model = Arc::default();
    let model = Timed { model: CpuModel::load(&checkpoint)?, total: Arc::clone(&in_model) };
    let mut engine = Engine::new(model, checkpoint.tokenizer().clone(), &[]);

    let began = Instant::now();
    let keys = json!({"prompt": "Once upon a time", "chat": false, "max_new_tokens": TOKENS, "draft": "none"});
    engine.generate(Request::from_json(&keys.to_string())?)?;
    let whole = began.elapsed();

    let outside = whole - *in_model.lock().expect("no holder panics");
    let per_token = |time: Duration| time.as_secs_f64() * 1e6 / TOKENS as f64;
    println!("{}", json!({"step_us": per_token(whole), "engine_us": per_token(outside)}));
    Ok(())
}
