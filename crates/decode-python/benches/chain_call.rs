//! The Rust side of `chain_call.py`. It reads `{"stages", "row", "calls"}`, and prints `{"seconds", "token_sum"}`.

use std::error::Error;
use std::hint::black_box;
use std::io::IsTerminal;
use std::time::Instant;

use serde_json::{Value, from_value, json};
use token_data::{Chain, Stage};

const SEED: u64 = 1;

fn main() -> Result<(), Box<dyn Error>> {
    let stdin = std::io::stdin();
    if stdin.is_terminal() {
        println!("run chain_call.py, which runs this");
        return Ok(());
    }
    for line in stdin.lines() {
        let mut job: Value = serde_json::from_str(&line?)?;
        let mut chain = Chain::new(from_value::<Vec<Stage>>(job["stages"].take())?)?.seed(SEED);
        let (row, calls): (Vec<f32>, u32) = (from_value(job["row"].take())?, from_value(job["calls"].take())?);

        let (started, mut token_sum) = (Instant::now(), 0);
        for _ in 0..calls {
            token_sum += u64::from(chain.sample(black_box(&row))?);
        }
        println!("{}", json!({"seconds": started.elapsed().as_secs_f64(), "token_sum": token_sum}));
    }
    Ok(())
}
