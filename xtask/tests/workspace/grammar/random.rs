//! Random schemas, in which keywords meet that people seldom put together.

use decode_core::Rng;
use serde_json::{Map, Value, json};

use crate::grammar::judge::{Judge, pick};
use crate::grammar::numbers::number_schema;
use crate::grammar::seeds;

const NAMES: [&str; 6] = ["a", "b", "aa", "a\"", "é", "\n"];
const PATTERNS: [&str; 10] =
    ["^a", "a$", "b", "^[^\"]*$", r"^[^\\a]+$", r"^\d{2}$", "^(a|é)+$", "^a|b$", "^$", r"^\w*\n?$"];
const FORMATS: [&str; 11] =
    ["date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri", "json-pointer"];

fn below(rng: &mut Rng, limit: u64) -> u64 {
    rng.next_u64() % limit
}

fn literal(rng: &mut Rng) -> Value {
    let literals = json!([null, true, false, 0, 1, 1.0, -2.5, "", "a", "aa", "b", [], [1, "a"], {}, {"a": 1}]);
    pick(rng, literals.as_array().unwrap()).clone()
}

fn list(rng: &mut Rng, depth: u32) -> Value {
    (0..=below(rng, 3)).map(|_| schema(rng, depth)).collect()
}

fn named(rng: &mut Rng, names: &[&str], depth: u32) -> Value {
    (0..=below(rng, 3)).map(|_| (*pick(rng, names), schema(rng, depth))).collect()
}

/// The schema of an item or a property, which may be the whole schema again.
fn inner(rng: &mut Rng, depth: u32) -> Value {
    if below(rng, 8) == 0 { json!({"$ref": "#"}) } else { schema(rng, depth) }
}

fn value_of(keyword: &str, rng: &mut Rng, depth: u32) -> Value {
    match keyword {
        "pattern" => json!(pick(rng, &PATTERNS)),
        "format" => json!(pick(rng, &FORMATS)),
        "items" | "additionalProperties" => inner(rng, depth),
        "prefixItems" | "allOf" | "anyOf" | "oneOf" => list(rng, depth),
        "properties" => named(rng, &NAMES, depth),
        "patternProperties" => named(rng, &PATTERNS, depth),
        "propertyNames" => schema_of("string", rng, depth),
        "required" => json!(NAMES.iter().filter(|_| below(rng, 4) == 0).collect::<Vec<_>>()),
        "const" => literal(rng),
        "enum" => (0..4).map(|_| literal(rng)).collect(),
        "minLength" | "minItems" | "minProperties" => json!(below(rng, 4)),
        _ => json!(pick(rng, &[0, 1, 2, 3, 4, 5, 12, 30])),
    }
}

fn schema_of(kind: &str, rng: &mut Rng, depth: u32) -> Value {
    let keywords = match kind {
        "string" => "minLength maxLength pattern format",
        "array" => "items prefixItems minItems maxItems",
        _ => {
            "properties properties required patternProperties additionalProperties additionalProperties propertyNames \
             minProperties maxProperties"
        }
    };
    let mut schema = Map::new();
    if below(rng, 5) > 0 {
        schema.insert("type".into(), kind.into());
    }
    for keyword in keywords.split(' ') {
        if below(rng, 3) == 0 {
            schema.insert(keyword.into(), value_of(keyword, rng, depth));
        }
    }
    schema.into()
}

fn schema(rng: &mut Rng, depth: u32) -> Value {
    let mut schema = match (below(rng, 12), depth.checked_sub(1)) {
        (0, _) => return json!(below(rng, 2) == 0),
        (1, _) => json!({"type": ["null", "boolean"]}),
        (2..=5, Some(depth)) => schema_of("object", rng, depth),
        (6..=7, Some(depth)) => schema_of("array", rng, depth),
        (kind, _) if kind % 2 == 0 => number_schema(rng),
        _ => schema_of("string", rng, 0),
    };
    if below(rng, 3) == 0 {
        let keywords = ["const", "enum", "allOf", "anyOf", "oneOf"];
        let keyword = *pick(rng, if depth == 0 { &keywords[..2] } else { &keywords });
        if below(rng, 2) == 0 {
            schema = json!({});
        }
        schema[keyword] = value_of(keyword, rng, depth.saturating_sub(1));
    }
    schema
}

#[test]
fn a_schema_that_compiles_gives_valid_json_and_no_dead_end() {
    let judge = Judge::new();
    let (mut taken, mut valid) = (0, 0);
    for seed in seeds(400) {
        let rng = &mut Rng::new(seed);
        let schema = schema(rng, 1 + seed as u32 % 3);
        match judge.compiler.json_schema(&schema.to_string()) {
            Ok(grammar) => {
                let outcome = judge.check(&schema, &grammar, 8, rng);
                valid += outcome.unwrap_or_else(|fault| panic!("seed {seed}, {schema}: {fault}"));
                taken += 1;
            }
            Err(error) => {
                let causes = ["Unsatisfiable", "matches nothing", "/oneOf ", "/minProperties "];
                assert!(causes.iter().any(|cause| error.to_string().contains(cause)), "seed {seed}, {schema}: {error}");
            }
        }
    }
    assert!(taken > 240 && valid > 1800, "{taken} schemas gave {valid} valid samples");
}
