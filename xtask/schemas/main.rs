//! `cargo xtask schemas FILE`: samples from each schema of a test suite, and reports how many we take.
//!
//! Each line of the file is `{"id": .., "schema": .., "valid": [..], "invalid": [..]}`. Cargo builds this as an
//! example, so that the other chores compile without the validator.

mod judge;

use anyhow::{Context, Result, ensure};
use decode_core::Rng;
use serde::Deserialize;
use serde_json::Value;

use crate::judge::Judge;

const SAMPLES: usize = 40;

#[derive(Deserialize)]
struct Entry {
    id: String,
    schema: Value,
    valid: Vec<Value>,
    invalid: Vec<Value>,
}

impl Entry {
    /// A schema with no valid instance may rightly be refused, and validators differ on `\p{..}`.
    fn is_counted(&self) -> bool {
        self.schema.is_object() && !self.valid.is_empty() && !self.schema.to_string().contains(r"\p{")
    }
}

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).context("run it as `cargo xtask schemas FILE`")?;
    let file = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let entries = serde_json::Deserializer::from_str(&file).into_iter().collect::<Result<Vec<Entry>, _>>();
    let entries = entries.with_context(|| format!("{} is not a list of schemas", path.display()))?;

    let (judge, mut rng) = (Judge::new(), Rng::new(0));
    let (mut counted, mut taken, mut taken_leniently, mut valid, mut faults) = (0, 0, 0, 0, 0);
    for entry in &entries {
        let (source, weight) = (entry.schema.to_string(), usize::from(entry.is_counted()));
        counted += weight;
        taken_leniently += weight * usize::from(judge.compiler.lenient_json_schema(&source).is_ok());
        let grammar = match judge.compiler.json_schema(&source) {
            Ok(grammar) => grammar,
            Err(error) => {
                println!("refused {}: {}", entry.id, error.to_string().replace('\n', " "));
                continue;
            }
        };
        taken += weight;
        let outcome = match entry.invalid.iter().find(|instance| judge.has(&grammar, &instance.to_string())) {
            Some(instance) => Err(format!("it allows the invalid {instance}")),
            None => judge.check(&entry.schema, &grammar, SAMPLES, &mut rng),
        };
        match outcome {
            Ok(samples) => valid += samples,
            Err(fault) => {
                println!("FAULT {}: {fault}", entry.id);
                faults += 1;
            }
        }
    }
    println!("{taken} of {counted} schemas are taken, and {taken_leniently} with lenience");
    println!("{valid} samples are valid, and {faults} schemas gave invalid output or failed in mid-answer");
    ensure!(faults == 0, "a grammar broke its schema");
    Ok(())
}
