//! Random ranges of numbers: no sample is out of range, and no number in range is missing.

use decode_core::Rng;
use serde_json::{Value, json};

use crate::grammar::judge::{Judge, pick, validator};
use crate::grammar::seeds;

/// The ends of Rust's number types, and of what doubles hold exactly.
const EDGES: [&str; 12] = [
    "127",
    "65535",
    "2147483647",
    "4294967295",
    "9007199254740993",
    "9223372036854775807",
    "9223372036854775808",
    "18446744073709551615",
    "340282366920938463463374607431768211455",
    "3.4028234663852886e38",
    "1.7976931348623157e308",
    "2.2250738585072014e-308",
];

const STEPS: [&str; 14] =
    ["1", "2", "3", "7", "10", "64", "1000", "86400", "0.5", "0.25", "0.1", "0.01", "1.5", "0.003"];

/// A number of few digits, mostly of everyday size.
fn short_number(rng: &mut Rng) -> f64 {
    let digits = rng.next_u64() % pick(rng, &[2, 11, 101, 1000, 100_000]);
    let exponent = pick(rng, &[0, 0, 0, -1, -1, -2, -3, -5, 1, 3, -9, -30, 9, 30]);
    format!("{}{digits}e{exponent}", pick(rng, &["", "", "-"])).parse().unwrap()
}

fn as_json(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 1e15 { json!(number as i64) } else { json!(number) }
}

fn bound(rng: &mut Rng) -> Value {
    if rng.uniform() < 0.15 {
        return serde_json::from_str(&format!("{}{}", pick(rng, &["", "-"]), pick(rng, &EDGES))).unwrap();
    }
    as_json(short_number(rng))
}

pub fn number_schema(rng: &mut Rng) -> Value {
    let mut bounds = [bound(rng), bound(rng)];
    bounds.sort_by(|one, other| one.as_f64().partial_cmp(&other.as_f64()).unwrap());
    let mut schema = json!({"type": pick(rng, &["number", "number", "integer"])});
    for (keywords, bound) in [["minimum", "exclusiveMinimum"], ["maximum", "exclusiveMaximum"]].iter().zip(bounds) {
        if rng.uniform() < 0.85 {
            schema[*pick(rng, keywords)] = bound;
        }
    }
    if rng.uniform() < 0.25 {
        schema["multipleOf"] = pick(rng, &STEPS).parse().unwrap();
    }
    schema
}

/// Short numbers at and around the schema's bounds, in plain digits.
fn candidates(schema: &Value, rng: &mut Rng) -> Vec<String> {
    let mut numbers = vec![0.0, short_number(rng), short_number(rng)];
    for bound in schema.as_object().unwrap().values().filter_map(Value::as_f64) {
        numbers.extend([bound, bound.floor(), bound.ceil(), bound - 1.0, bound + 1.0, bound * 10.0, bound / 10.0]);
        numbers.extend([bound * 0.999, bound * 1.001, -bound]);
    }
    let rounded = numbers.into_iter().map(|number| format!("{number:.7e}").parse::<f64>().unwrap() + 0.0);
    rounded.filter(|&number| number == 0.0 || (1e-40..1e15).contains(&number.abs())).map(|n| n.to_string()).collect()
}

#[test]
fn a_range_has_exactly_its_numbers() {
    let judge = Judge::new();
    let (mut valid_samples, mut valid_candidates) = (0, 0);
    for seed in seeds(300) {
        let rng = &mut Rng::new(seed);
        let schema = number_schema(rng);
        let grammar = judge.compiler.json_schema(&schema.to_string());
        match &grammar {
            Ok(grammar) => {
                let outcome = judge.check(&schema, grammar, 8, rng);
                valid_samples += outcome.unwrap_or_else(|fault| panic!("seed {seed}, {schema}: {fault}"));
            }
            Err(error) => assert!(error.to_string().contains("Unsatisfiable"), "seed {seed}, {schema}: {error}"),
        }
        let validator = validator(&schema).unwrap();
        for text in candidates(&schema, rng) {
            let is_valid = validator.is_valid(&serde_json::from_str(&text).unwrap());
            // A multiple of 0.25 has both its decimals, as in 1.50.
            let spellings = [text.clone(), format!("{text}0")];
            let spellings = &spellings[..if text.contains('.') && schema.get("multipleOf").is_some() { 2 } else { 1 }];
            let is_allowed =
                grammar.as_ref().is_ok_and(|grammar| spellings.iter().any(|text| judge.has(grammar, text)));
            assert_eq!(is_allowed, is_valid, "seed {seed}: {text} under {schema}");
            valid_candidates += usize::from(is_valid);
        }
    }
    assert!(valid_samples > 1500 && valid_candidates > 1500, "{valid_samples} and {valid_candidates} were valid");
}
