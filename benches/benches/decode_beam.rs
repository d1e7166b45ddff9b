//! The search's own work per step, with and without edits to the rows.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use decode_beam::BeamOptions;
use decode_benches::beams::Stepper;
use decode_core::testing::HashLogits;

fn steps(c: &mut Criterion) {
    let rows: Vec<_> = (0..24).map(|seed| HashLogits::new(seed, 49_152).scale(3.0).row(&[0])).collect();
    let rows: Vec<_> = rows.iter().map(Vec::as_slice).collect();
    let mut group = c.benchmark_group("beam");
    for width in [4, 16, 64, 256] {
        let plain = BeamOptions::new(width);
        let diverse = plain.clone().groups(4).diversity_penalty(1.0);
        group.throughput(Throughput::Elements(width as u64));
        for (name, options) in [("plain", plain.clone()), ("diverse", diverse), ("temperature", plain.temperature(0.7))]
        {
            let mut stepper = Stepper::new(options, &rows).unwrap();
            group.bench_function(format!("{name}/{width}"), |b| b.iter(|| stepper.step().unwrap()));
        }
    }
}

criterion_group!(benches, steps);
criterion_main!(benches);
