//! Measures what bounds the quantised kernels of `decode-cpu` on this machine, and the kernels beside it.
//!
//! usage: limits [MODEL.gguf]
//! Prints one JSON line for each instruction set, type of block and count of rows. It has the kernel's products and
//! bytes a second, and the most of each that the machine manages. Every core works, and each figure
//! is the best of some rounds in which all take turns. A model with dense blocks and a tied embedding adds lines for its plain steps.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod peaks;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod peaks {
    pub fn run(_: decode_cpu::InstructionSet) -> Option<usize> {
        None
    }
}

use std::hint::black_box;
use std::time::Instant;

use decode_benches::median;
use decode_checkpoint::{BlockType, Checkpoint};
use decode_core::{Model, Node};
use decode_cpu::{CpuModel, CpuOptions, InstructionSet, timing};
use serde_json::json;

const KINDS: [BlockType; 3] = [BlockType::Q4K, BlockType::Q6K, BlockType::Q8_0];
/// Plain decoding, a draft, and the most rows of a prompt that are multiplied at once.
const ROWS: [usize; 3] = [1, 5, 48];
const ROUNDS: usize = 5;
/// Far more than any cache holds.
const BYTES: usize = 1_000_000_000;
const LINE: usize = 64;
const READS: [fn(&[u8]) -> usize; 4] = [read::<1>, read::<2>, read::<4>, read::<8>];
const STEPS: u32 = 31;

fn main() -> anyhow::Result<()> {
    let weights = timing::weights(BYTES)?;
    let sets: Vec<_> = InstructionSet::available().into_iter().filter(|&set| peaks::run(set).is_some()).collect();
    let cases = |set| KINDS.into_iter().flat_map(move |kind| ROWS.map(|rows| (set, kind, rows, 0.0)));
    let mut kernels: Vec<_> = (0..sets.len()).flat_map(cases).collect();
    let (mut bandwidth, mut peaks) = (0.0_f64, vec![0.0_f64; sets.len()]);
    for _ in 0..ROUNDS {
        for read in READS {
            bandwidth = bandwidth.max(rate(&weights, read));
        }
        for (&set, peak) in sets.iter().zip(&mut peaks) {
            *peak = peak.max(rate(&weights, |_| (0..8).filter_map(|_| peaks::run(set)).sum()));
        }
        for (set, kind, rows, best) in &mut kernels {
            // More rows take less of the memory. With a prompt's it does not matter whether a cache holds that much.
            let part = &weights[..BYTES / *rows];
            *best = rate(part, |share| *rows * timing::multiply(sets[*set], *kind, share, *rows)).max(*best);
        }
    }
    for (set, kind, rows, products) in kernels {
        let bytes_per_product = kind.bytes() as f64 / (kind.numbers() * rows) as f64;
        let line = json!({
            "set": sets[set].name(),
            "type": kind.to_string(),
            "rows": rows,
            "products_per_s": products,
            "peak_products_per_s": peaks[set],
            "bytes_per_s": products * bytes_per_product,
            "peak_bytes_per_s": bandwidth,
        });
        println!("{line}");
    }
    let Some(gguf) = std::env::args().nth(1) else { return Ok(()) };
    for set in sets {
        let (bytes, peak) = plain_steps(&gguf, set, &weights)?;
        println!("{}", json!({"set": set.name(), "rows": 1, "bytes_per_s": bytes, "peak_bytes_per_s": peak}));
    }
    Ok(())
}

/// The bytes a second at which plain steps read a model's file, and at which `memory` is read between them. These are
/// medians, as a shared machine's bandwidth changes from one second to the next.
fn plain_steps(gguf: &str, set: InstructionSet, memory: &[u8]) -> anyhow::Result<(f64, f64)> {
    let mut model = CpuModel::load_with(&Checkpoint::open(gguf)?, &CpuOptions::new().instruction_set(set))?;
    let bytes = std::fs::metadata(gguf)?.len() as f64;
    let (mut tip, mut steps, mut reads) = (None, Vec::new(), READS.map(|_| Vec::new()));
    for token in 0..STEPS {
        let (node, began) = (Node::new(token, tip), Instant::now());
        model.extend(&[node])?;
        steps.push(bytes / began.elapsed().as_secs_f64());
        tip = Some(node.id());
        for (read, rates) in READS.into_iter().zip(&mut reads) {
            rates.push(rate(memory, read));
        }
    }
    Ok((median(steps), reads.map(median).into_iter().fold(0.0, f64::max)))
}

/// Gives each core a share of `memory`, and adds up what they count in a second.
fn rate(memory: &[u8], work: impl Fn(&[u8]) -> usize + Sync) -> f64 {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let shares = memory.chunks_exact(memory.len() / cores / (8 * LINE) * (8 * LINE));
    let began = Instant::now();
    let count: usize = std::thread::scope(|scope| {
        let threads: Vec<_> = shares.take(cores).map(|share| scope.spawn(|| work(share))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no kernel panics")).sum()
    });
    count as f64 / began.elapsed().as_secs_f64()
}

/// Touches each cache line, in some runs of addresses at once, and returns the bytes that this brought in.
fn read<const RUNS: usize>(memory: &[u8]) -> usize {
    let lines = memory.as_chunks::<LINE>().0;
    let len = lines.len() / RUNS;
    let runs: [_; RUNS] = std::array::from_fn(|run| &lines[run * len..][..len]);
    black_box((0..len).fold(0, |seen, line| runs.iter().fold(seen, |seen, run| seen ^ run[line][0])));
    RUNS * len * LINE
}
