//! Fits the gate to recorded traffic, and writes `weights.rs`. Run it after any change to the panel:
//!
//! ```text
//! NGRAM_TRAFFIC=a.jsonl:b.jsonl cargo test --release -p ngram-cache --lib refit -- --ignored --nocapture
//! ```

use std::f32::consts::LN_2;
use std::fmt::Write;

use decode_core::Rng;

use super::gate::{Gate, HIDDEN};
use super::panel::{FEATURES, VOTERS};
use super::samples::{Sample, samples};

const EPOCHS: usize = 10;
const BATCH: usize = 128;
const LEARNING_RATE: f32 = 0.01;
const WEIGHT_DECAY: f32 = 0.01;

impl Gate {
    fn zero() -> Self {
        Self { hidden: [[0.0; HIDDEN]; FEATURES + 1], output: [[0.0; VOTERS]; HIDDEN + 1] }
    }

    fn weights(&mut self) -> impl Iterator<Item = &mut f32> {
        self.hidden.as_flattened_mut().iter_mut().chain(self.output.as_flattened_mut())
    }

    /// Mean nats per sample. A token that nobody named is charged as one of a thousand.
    fn loss(&self, samples: &[Sample]) -> f64 {
        let loss = |sample: &Sample| {
            let chance = dot(&self.trust(&sample.features), &sample.right);
            -f64::from(chance / if sample.named { 1.0 } else { 1000.0 }).ln()
        };
        samples.iter().map(loss).sum::<f64>() / samples.len() as f64
    }

    fn add_gradient(&self, sample: &Sample, gradient: &mut Self) {
        let activations = self.activations(&sample.features);
        let trust = self.shares(&activations);
        let chance = dot(&trust, &sample.right);
        let output: [f32; VOTERS] = std::array::from_fn(|i| LN_2 * trust[i] * (1.0 - sample.right[i] / chance));
        let hidden = std::array::from_fn(|i| if activations[i] > 0.0 { dot(&self.output[i], &output) } else { 0.0 });
        add_outer_product(&mut gradient.output, &activations, &output);
        add_outer_product(&mut gradient.hidden, &sample.features, &hidden);
    }

    fn source(&self) -> String {
        let mut source = String::from("//! Written by `fit`.\n\nuse super::gate::Gate;\n\n");
        source += "#[allow(clippy::approx_constant)]\npub(super) static GATE: Gate = Gate {\n";
        write_rows(&mut source, "hidden", &self.hidden);
        write_rows(&mut source, "output", &self.output);
        source + "};\n"
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_outer_product<const N: usize>(rows: &mut [[f32; N]], inputs: &[f32], errors: &[f32; N]) {
    for (row, input) in rows.iter_mut().zip(inputs.iter().chain(&[1.0])) {
        row.iter_mut().zip(errors).for_each(|(sum, error)| *sum += input * error);
    }
}

fn write_rows<const N: usize>(source: &mut String, name: &str, rows: &[[f32; N]]) {
    writeln!(source, "    {name}: [").unwrap();
    for row in rows {
        writeln!(source, "        [{}],", row.map(|weight| format!("{weight:5.2}")).join(", ")).unwrap();
    }
    writeln!(source, "    ],").unwrap();
}

/// AdamW. A file is drawn from in proportion to the square root of its size, so that no kind of traffic dominates.
fn fit(files: &[&[Sample]]) -> Gate {
    let mut rng = Rng::new(0);
    let (mut gate, mut mean, mut square) = (Gate::zero(), Gate::zero(), Gate::zero());
    gate.weights().for_each(|weight| *weight = (rng.uniform() as f32 - 0.45) * 0.4);
    let lots: Vec<_> = files.iter().flat_map(|&file| std::iter::repeat_n(file, file.len().isqrt())).collect();
    let steps = EPOCHS * files.iter().map(|file| file.len()).sum::<usize>() / BATCH;
    for step in 0..steps {
        let mut gradient = Gate::zero();
        for _ in 0..BATCH {
            let file = lots[rng.next_u64() as usize % lots.len()];
            gate.add_gradient(&file[rng.next_u64() as usize % file.len()], &mut gradient);
        }
        let rate = LEARNING_RATE * (1.0 - step as f32 / steps as f32) * (step as f32 / 200.0).min(1.0);
        let moments = mean.weights().zip(square.weights());
        for ((weight, slope), (mean, square)) in gate.weights().zip(gradient.weights()).zip(moments) {
            *mean += 0.1 * (*slope + 1e-12 - *mean);
            *square += 0.01 * (*slope * *slope + 1e-12 - *square);
            *weight -= rate * (*mean / square.sqrt() + WEIGHT_DECAY * *weight);
        }
    }
    gate
}

#[test]
#[ignore = "needs recorded traffic, and rewrites weights.rs"]
fn refit() {
    let paths: Vec<_> = std::env::split_paths(&std::env::var_os("NGRAM_TRAFFIC").expect("set NGRAM_TRAFFIC")).collect();
    let files: Vec<_> = paths.iter().map(|path| samples(path)).collect();
    let gate = fit(&files.iter().map(|[fitted, _]| &fitted[..]).collect::<Vec<_>>());
    for (path, [fitted, held_out]) in paths.iter().zip(&files) {
        let (loss, unfitted) = (gate.loss(held_out), Gate::zero().loss(held_out));
        println!("{}: fitted {:.4}, held out {loss:.4} (equal trust {unfitted:.4})", path.display(), gate.loss(fitted));
        assert!(loss < unfitted, "the fit does not carry over to held-out records");
    }
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/src/search/weights.rs"), gate.source()).unwrap();
}
