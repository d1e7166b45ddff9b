//! Times our side of `benches/peers/gpu` on wgpu's default adapter, and prints a JSON line for each figure.
//!
//! usage: gpu selection [ROWS...]    from logits on the device to tokens on the host, for 4, 32 and 256 rows
//!        gpu calls FOLDER           calls of 1, 4, 8 and 16 nodes of a checkpoint, after a prompt of 128 tokens
//!
//! Build it with `cargo build --release -p decode-benches --features burn --bin gpu`.

mod calls;
mod selection;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use decode_burn::Backend;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let open = || -> Result<_> {
        let adapter = Backend::Wgpu.open()?;
        println!("{}", serde_json::json!({"adapter": adapter.to_string(), "is_gpu": adapter.is_gpu()}));
        Ok(adapter.device().clone())
    };
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["selection"] => selection::run(&open()?, &[4, 32, 256]),
        ["selection", ref rows @ ..] => {
            let rows: Vec<_> = rows.iter().map(|rows| rows.parse()).collect::<Result<_, _>>()?;
            selection::run(&open()?, &rows)
        }
        ["calls", folder] => calls::run(&open()?, folder),
        _ => bail!("usage: gpu selection [ROWS...], or gpu calls FOLDER"),
    }
}

/// The median time of `work`, after two runs that compile its kernels and fill the pools of memory.
fn median_time<T>(mut work: impl FnMut() -> Result<T>) -> Result<Duration> {
    const MOST_RUNS: usize = 201;
    const FEWEST_RUNS: usize = 3;
    const ENOUGH: Duration = Duration::from_secs(1);

    work()?;
    work()?;
    let (mut times, began) = (Vec::new(), Instant::now());
    while times.len() < MOST_RUNS && (times.len() < FEWEST_RUNS || began.elapsed() < ENOUGH) {
        let run = Instant::now();
        work()?;
        times.push(run.elapsed());
    }
    times.sort_unstable();
    Ok(times[times.len() / 2])
}
