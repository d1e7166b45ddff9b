//! JSON Schema under every strategy, on a tiny checkpoint, judged by an independent validator.

use decode_beam::{BeamOptions, BeamSearch};
use decode_checkpoint::Checkpoint;
use decode_core::{Decoder, FinishReason, Plain, Stopper, Vocabulary};
use decode_cpu::CpuModel;
use decode_grammar::Compiler;
use ngram_cache::{CacheOptions, DraftCache};
use serde_json::{Value, json};
use spec_sampler::Speculative;
use token_data::{Chain, Stage};

/// An object with exactly these properties.
fn record(properties: Value) -> Value {
    let names: Vec<_> = properties.as_object().unwrap().keys().collect();
    json!({"type": "object", "properties": properties, "required": names, "additionalProperties": false})
}

fn schemas() -> [Value; 20] {
    let word = json!({"type": "string", "maxLength": 6});
    let digit = json!({"type": "integer", "minimum": 0, "maximum": 9});
    [
        json!({"type": ["boolean", "null"]}),
        json!({"type": "integer", "minimum": -40, "exclusiveMaximum": 1200}),
        json!({"type": "integer", "minimum": 1, "maximum": 500, "multipleOf": 7}),
        json!({"type": "number", "minimum": 0.5, "maximum": 2.25}),
        json!({"type": "string", "minLength": 2, "maxLength": 5}),
        json!({"type": "string", "pattern": "^[A-Z]{2}-\\d{3}$"}),
        json!({"type": "string", "format": "date"}),
        json!({"type": "string", "format": "uuid"}),
        json!({"enum": ["red", "grün", "\"blue\"", 7, null, [1, 2]]}),
        json!({"const": {"status": "ready", "crab": "🦀"}}),
        json!({"type": "array", "items": digit, "minItems": 2, "maxItems": 5}),
        json!({"type": "array", "prefixItems": [word, {"type": "boolean"}], "items": false, "minItems": 2}),
        record(json!({"name": word, "age": digit})),
        record(json!({"owner": record(json!({"active": {"type": "boolean"}})), "rank": digit})),
        json!({"type": "object", "properties": {"a": digit, "b": word}, "additionalProperties": false}),
        json!({"type": "object", "patternProperties": {"^k[0-2]$": digit}, "additionalProperties": false}),
        json!({"anyOf": [word, digit, {"type": "array", "items": word, "maxItems": 2}]}),
        json!({"oneOf": [
            record(json!({"kind": {"const": "dot"}})),
            record(json!({"kind": {"const": "n"}, "n": digit})),
        ]}),
        json!({"allOf": [{"type": "integer", "minimum": 10}, {"maximum": 99}]}),
        json!({
            "$defs": {"list": record(json!({"next": {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/list"}]}}))},
            "$ref": "#/$defs/list",
        }),
    ]
}

#[test]
fn every_generation_that_ends_is_valid_and_speculation_changes_none() {
    let checkpoint = Checkpoint::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/tiny/llama")).unwrap();
    let tokenizer = checkpoint.tokenizer();
    let compiler = Compiler::new(tokenizer.clone()).unwrap();
    let mut decoder = Decoder::new(CpuModel::load(&checkpoint).unwrap());
    let stopper = Stopper::new(64).end_tokens(checkpoint.end_tokens().to_vec()).text(tokenizer.clone());
    let cache = DraftCache::new(CacheOptions::default()).unwrap();
    // By strategy: sampling, speculation, beams.
    let (mut runs, mut ended, mut accepted) = ([0; 3], [0; 3], 0);

    for (index, schema) in (0..).zip(schemas()) {
        let grammar = compiler.json_schema(&schema.to_string()).unwrap();
        let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
        let mut ended_here = 0;
        for seed in index * 10..(index + 1) * 10 {
            let prompt = tokenizer.tokenize(&format!("{seed} in JSON: ")).unwrap();
            let chain = Chain::new([Stage::top_p(0.95), Stage::temp(1.5)]).unwrap().seed(seed);
            let plain = || Plain::new(chain.clone(), stopper.clone()).constraint(grammar.clone());
            let strategy = seed as usize % 3;
            let sequences = match strategy {
                0 => decoder.generate(&prompt, plain()).unwrap().sequences,
                1 => {
                    let output = decoder.generate(&prompt, Speculative::new(plain(), cache.drafter())).unwrap();
                    assert_eq!(output.sequences, decoder.generate(&prompt, plain()).unwrap().sequences, "seed {seed}");
                    accepted += output.stats.drafts.unwrap().accepted();
                    output.sequences
                }
                _ => {
                    let search = BeamSearch::new(BeamOptions::new(3).results(3), stopper.clone()).unwrap();
                    decoder.generate(&prompt, search.constraint(grammar.clone())).unwrap().sequences
                }
            };
            for sequence in &sequences {
                let has_ended = sequence.finish_reason == Some(FinishReason::EndToken);
                assert!(!(has_ended && sequence.constraint_unmet), "seed {seed}");
                let is_valid = serde_json::from_str(&sequence.text).is_ok_and(|value| validator.is_valid(&value));
                assert!(is_valid || sequence.constraint_unmet, "seed {seed}: {} under {schema}", sequence.text);
            }
            let best_ended = usize::from(sequences[0].finish_reason == Some(FinishReason::EndToken));
            runs[strategy] += 1;
            ended[strategy] += best_ended;
            ended_here += best_ended;
        }
        assert!(ended_here > 0, "nothing ended under {schema}");
    }
    println!("{ended:?} of {runs:?} ended, and {accepted} drafted tokens were accepted");
    assert_eq!(runs.iter().sum::<usize>(), 200);
    assert!(ended.iter().zip(runs).all(|(ended, runs)| 4 * ended >= 3 * runs), "{ended:?} of {runs:?} ended");
    assert!(accepted > 100, "only {accepted} drafted tokens were accepted");
}
