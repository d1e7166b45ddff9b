//! JSON Schema grammars, judged by an independent validator.

#[path = "../../../schemas/judge.rs"]
mod judge;
mod numbers;
mod random;
mod strategies;
mod written;

/// How many random schemas a test tries. `SCHEMA_ROUNDS=100` makes a run a hundred times as long.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("SCHEMA_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
}
