//! Times calls of `decode-cpu` on a warm cache, as `llama-bench -d` does.
//!
//! usage: cpu_calls MODEL DEPTH...
//! MODEL is a hub name, a folder or a GGUF file. Prints one JSON line per depth: the median milliseconds of a call by
//! its nodes, and the rate of a 128-token prompt. The environment may set:
//!
//! - `INSTRUCTION_SET`: a name that `InstructionSet::name` gives, such as `avx2`
//! - `SIMD_STEPS_DOWN`: 1 for the second-best SIMD level, which is AVX2 on a processor with AVX-512
//! - `QUANTIZE`: `q8_0` or `q4_0`
//! - `CACHE_TYPE`: `f32`, `f16`, `i16` or `q8_0`
//! - `THREADS`

use std::time::Instant;

use anyhow::Context;
use decode_benches::median;
use decode_checkpoint::Checkpoint;
use decode_core::{Model, Node, NodeId, SimdLevel};
use decode_cpu::{CpuModel, CpuOptions, InstructionSet, Quantization};

const SIZES: [usize; 8] = [1, 2, 4, 5, 6, 8, 12, 16];
const ROUNDS: usize = 11;
const PROMPT: usize = 128;

fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let checkpoint = Checkpoint::open(args.next().context("usage: cpu_calls MODEL DEPTH...")?)?;
    let steps_down = std::env::var("SIMD_STEPS_DOWN").map_or(Ok(0), |steps| steps.parse())?;
    let level = *SimdLevel::available().get(steps_down).context("there is no such SIMD level")?;
    let options = options()?;
    let mut model = level.scope(|| CpuModel::load_with(&checkpoint, &options))?;
    for depth in args {
        let depth: usize = depth.parse()?;
        let context = chain(depth, None, false);
        let tip = context.last().map(Node::id);
        model.retain(&[])?;
        model.extend(&context)?;
        let mut time = |nodes: Vec<Node>| -> anyhow::Result<f64> {
            let began = Instant::now();
            model.extend(&nodes)?;
            let milliseconds = began.elapsed().as_secs_f64() * 1e3;
            model.retain(tip.as_slice())?;
            Ok(milliseconds)
        };
        // The sizes take turns, so that a noisy spell hits them all alike.
        let mut times = SIZES.map(|_| Vec::new());
        for _ in 0..ROUNDS {
            for (size, times) in SIZES.iter().zip(&mut times) {
                times.push(time(chain(*size, tip, true))?);
            }
        }
        let prompt = (0..3).map(|_| time(chain(PROMPT, tip, false))).collect::<Result<_, _>>()?;
        let calls: serde_json::Map<_, _> =
            SIZES.iter().zip(times).map(|(size, times)| (size.to_string(), median(times).into())).collect();
        let prefill = PROMPT as f64 * 1e3 / median(prompt);
        println!("{}", serde_json::json!({"depth": depth, "call_ms": calls, "prefill_tokens_per_s": prefill}));
    }
    Ok(())
}

fn options() -> anyhow::Result<CpuOptions> {
    let mut options = CpuOptions::new();
    let sets: Vec<_> = InstructionSet::available().into_iter().map(|set| (set.name(), set)).collect();
    if let Some(set) = choice("INSTRUCTION_SET", &sets)? {
        options = options.instruction_set(set);
    }
    if let Some(quantization) = choice("QUANTIZE", &[("q8_0", Quantization::Q8_0), ("q4_0", Quantization::Q4_0)])? {
        options = options.quantize(quantization);
    }
    if let Ok(cache_type) = std::env::var("CACHE_TYPE") {
        options = options.cache_type(cache_type.parse()?);
    }
    if let Ok(threads) = std::env::var("THREADS") {
        options = options.threads(threads.parse().context("THREADS is not a number")?);
    }
    Ok(options)
}

/// The one of `choices` that an environment variable names, if it is set.
fn choice<T: Copy>(variable: &str, choices: &[(&str, T)]) -> anyhow::Result<Option<T>> {
    let Ok(given) = std::env::var(variable) else { return Ok(None) };
    let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
    let found = choices.iter().find(|&&(name, _)| name == given);
    let &(_, value) = found.with_context(|| format!("{variable} is {given}; here it can be {}", names.join(", ")))?;
    Ok(Some(value))
}

fn chain(len: usize, parent: Option<NodeId>, every_row: bool) -> Vec<Node> {
    let tokens: Vec<_> = (0..len as u32).map(|index| 10 + index * 37 % 300).collect();
    Node::chain(&tokens, parent).into_iter().map(|node| node.with_row(every_row || node.wants_row())).collect()
}
