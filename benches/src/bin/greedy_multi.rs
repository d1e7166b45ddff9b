//! Times greedy-multi's step on slices, at batch 8, 4 slots and 49,152 tokens.
//!
//! Prints one JSON line for 0 prior tokens and one for 1,000. `ns_per_row` is the median step divided by its 32
//! rows of logits, the unit of the sampler peer's `read_pass`. `ns_per_sequence` is that of a sequence's 4 slots.

use std::hint::black_box;
use std::time::Instant;

use decode_benches::heads::{SHAPE, logits, prior};
use greedy_multi::{Heads, Selector, SelectorOptions};

const PRIORS: [usize; 2] = [0, 1000];
const ROUNDS: usize = 2001;

fn main() -> anyhow::Result<()> {
    let [batch, slots, vocab] = SHAPE;
    let (logits, priors) = (logits(SHAPE), PRIORS.map(prior));
    let mut selector = Selector::new(SelectorOptions::new(vocab, 0), batch)?;
    let mut times = [Vec::new(), Vec::new()];
    // The two take turns, so that a change in the machine's speed falls on both.
    for _ in 0..ROUNDS {
        for (prior, times) in priors.iter().zip(&mut times) {
            selector.start(prior)?;
            let began = Instant::now();
            black_box(selector.step(Heads::new(black_box(&logits), SHAPE)?)?);
            times.push(began.elapsed().as_nanos() as usize / batch);
        }
    }
    for (prior, mut times) in PRIORS.into_iter().zip(times) {
        times.sort_unstable();
        let ns_per_sequence = times[ROUNDS / 2];
        let line = serde_json::json!({
            "prior": prior, "vocab": vocab, "batch": batch, "slots": slots,
            "ns_per_row": ns_per_sequence / slots, "ns_per_sequence": ns_per_sequence,
        });
        println!("{line}");
    }
    Ok(())
}
