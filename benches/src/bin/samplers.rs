//! Our side of `benches/peers/samplers`, with its arguments, method and output. See the README there.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use cpu_time::ThreadTime;
use decode_benches::npy;
use token_data::{Chain, Penalties, Preset, Stage, TokenId};

const USAGE: &str = "usage: samplers LOGITS.npy [--vocab N]... [--workload NAME]... [--seconds S]";
const READ_PASS: &str = "read_pass";

type Rows = Vec<Vec<f32>>;

fn workloads() -> [(&'static str, Vec<Stage>); 7] {
    let penalties = Stage::penalties(Penalties::new().repeat(1.1).last_n(64));
    [
        ("greedy", vec![Stage::temp(0.0)]),
        ("temp", vec![Stage::temp(0.8)]),
        ("default", Preset::LlamaCpp.defaults()),
        ("top_p", vec![Stage::top_p(0.9), Stage::temp(0.7)]),
        ("min_p", vec![Stage::min_p(0.05), Stage::temp(1.0)]),
        ("default_penalties", [vec![penalties], Preset::LlamaCpp.defaults()].concat()),
        ("typical", vec![Stage::typical(0.9)]),
    ]
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (path, flags) = args.split_first().context(USAGE)?;
    let real = npy::read(path).with_context(|| format!("cannot read {path}"))?;
    let width = real[0].len();

    let (mut vocabs, mut only, mut budget) = (Vec::new(), Vec::new(), Duration::from_millis(400));
    for flag in flags.chunks(2) {
        match (flag[0].as_str(), flag.get(1).context(USAGE)?.as_str()) {
            ("--vocab", value) => {
                let vocab = value.parse().ok().filter(|vocab| (width..=1 << 24).contains(vocab));
                vocabs.push(vocab.context("--vocab must lie between the file's width and 16777216")?);
            }
            ("--workload", name) => {
                let known = name == READ_PASS || workloads().iter().any(|(known, _)| *known == name);
                ensure!(known, "unknown workload {name}");
                only.push(name);
            }
            ("--seconds", value) => budget = Duration::try_from_secs_f64(value.parse().context(USAGE)?)?,
            _ => bail!(USAGE),
        }
    }
    if vocabs.is_empty() {
        vocabs = [width].into_iter().chain([151_936, 262_144].into_iter().filter(|&vocab| vocab > width)).collect();
    }
    let wanted = |name| only.is_empty() || only.contains(&name);

    for vocab in vocabs {
        let rows: Rows = real.iter().map(|row| widen(row, vocab)).collect();
        if wanted(READ_PASS) {
            measure(READ_PASS, &rows, budget, |row| Ok(decode_core::row::max(row)))?;
        }
        for (name, stages) in workloads().into_iter().filter(|(name, _)| wanted(name)) {
            let mut chain = Chain::new(stages)?.seed(1);
            (0..64).for_each(|index| chain.commit((index * 769 % vocab) as TokenId));
            measure(name, &rows, budget, |row| Ok(chain.sample(row).inspect(|&token| chain.commit(token))?))?;
        }
    }
    Ok(())
}

/// Keeps the real logits and appends a tail of lowered, shuffled copies.
fn widen(row: &[f32], vocab: usize) -> Vec<f32> {
    let lowered = |j: u64| row[(j * 7919 % row.len() as u64) as usize] - (6.0 + (j % 1021) as f32 / 1024.0);
    row.iter().copied().chain((row.len() as u64..vocab as u64).map(lowered)).collect()
}

fn measure<T>(name: &str, rows: &Rows, budget: Duration, mut step: impl FnMut(&[f32]) -> Result<T>) -> Result<()> {
    let vocab = rows[0].len();
    let mut storage = vec![0.0; vocab + 16];
    let skip = storage.as_ptr().align_offset(64);
    let logits = &mut storage[skip..][..vocab];
    let mut times = vec![Vec::new(); rows.len()];

    step(&rows[0])?;
    let start = ThreadTime::now();
    while times[0].len() < 3 || start.elapsed() < budget {
        for (row, times) in rows.iter().zip(&mut times) {
            logits.copy_from_slice(row);
            let (cpu, wall) = (ThreadTime::now(), Instant::now());
            black_box(step(black_box(logits))?);
            // CPU time is the smaller one only if the thread was descheduled.
            times.push(wall.elapsed().min(cpu.elapsed()).as_nanos() as f64);
        }
    }

    times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
    let [medians, bests] = [median, |times: &[f64]| times[0]].map(|summary| {
        let mut per_row: Vec<f64> = times.iter().map(|times| summary(times)).collect();
        per_row.sort_by(f64::total_cmp);
        per_row
    });
    let checksum = rows.iter().flatten().fold(0u32, |sum, value| sum.wrapping_mul(31).wrapping_add(value.to_bits()));
    println!(
        "{{\"workload\":\"{name}\",\"vocab\":{vocab},\"median_ns\":{:.0},\"best_ns\":{:.0},\"mean_ns\":{:.0},\
         \"fastest_row_ns\":{:.0},\"slowest_row_ns\":{:.0},\"rows\":{},\"rounds\":{},\"checksum\":{checksum}}}",
        median(&medians),
        median(&bests),
        medians.iter().sum::<f64>() / rows.len() as f64,
        medians[0],
        medians[rows.len() - 1],
        rows.len(),
        times[0].len(),
    );
    Ok(())
}

fn median(sorted: &[f64]) -> f64 {
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}
