//! Beam search's own work per step and beam, to set against `read_pass` in `benches/peers/samplers`.
//!
//! The rows take turns and are read where they lie, so unlike the peer's they are not in the nearest caches.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use decode_beam::BeamOptions;
use decode_benches::beams::Stepper;
use decode_benches::npy;

const TIME_PER_WIDTH: Duration = Duration::from_millis(400);
/// Each sample reads this many rows, so that it covers easy and hard rows alike.
const ROWS_PER_SAMPLE: usize = 256;

fn main() -> Result<()> {
    let path = std::env::args().nth(1).context("usage: beam_step LOGITS.npy")?;
    let rows = npy::read(&path).with_context(|| format!("cannot read {path}"))?;
    let rows: Vec<_> = rows.iter().map(Vec::as_slice).collect();
    for width in [4, 16, 64, 256] {
        let mut stepper = Stepper::new(BeamOptions::new(width), &rows)?;
        let (began, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < 9 || began.elapsed() < TIME_PER_WIDTH {
            let start = Instant::now();
            let read = (0..ROWS_PER_SAMPLE / width).map(|_| stepper.step()).sum::<Result<usize, _>>()?;
            samples.push(start.elapsed() / ROWS_PER_SAMPLE as u32);
            ensure!(read == ROWS_PER_SAMPLE, "the rows of {path} have too few finite logits for {width} beams");
        }
        samples.sort_unstable();
        let median = samples[samples.len() / 2].as_nanos();
        println!(r#"{{"width":{width},"vocab":{},"ns_per_beam":{median}}}"#, rows[0].len());
    }
    Ok(())
}
