//! Schemas that are written out, for what random ones would seldom reach.

use decode_core::{Constraint, Rng};
use serde_json::json;

use crate::grammar::judge::{Judge, pick};

#[test]
fn each_format_that_the_validator_knows_is_met() {
    let judge = Judge::new();
    let formats = "date time date-time duration email idn-email hostname idn-hostname ipv4 ipv6 uuid uri iri \
                   uri-reference iri-reference json-pointer relative-json-pointer regex";
    for format in formats.split(' ') {
        let schema = json!({"type": "string", "format": format});
        let grammar = judge.compiler.json_schema(&schema.to_string()).unwrap();
        let samples = 20 * crate::grammar::seeds(1).end as usize;
        assert_eq!(judge.check(&schema, &grammar, samples, &mut Rng::new(1)), Ok(samples), "{format}");
    }
}

/// Where llguidance's translation is right, ours allows the same tokens, so a seed gives what it gave with that.
#[test]
fn everyday_schemas_allow_what_llguidance_allows() {
    let judge = Judge::new();
    let word = json!({"type": "string", "maxLength": 5});
    let closed = |properties| json!({"type": "object", "properties": properties, "additionalProperties": false});
    for mut schema in [
        json!({"type": ["number", "boolean", "null", "string"]}),
        json!({"type": "integer", "minimum": -40, "exclusiveMaximum": 1200}),
        json!({"type": "integer", "minimum": -5}),
        json!({"type": "integer", "maximum": 500, "multipleOf": 70}),
        json!({"type": "number", "minimum": 0, "maximum": 100}),
        json!({"type": "number", "minimum": 1}),
        json!({"type": "number", "multipleOf": 0.25}),
        json!({"type": "string", "pattern": r"[A-Z]{2}-\d+$", "maxLength": 9}),
        json!({"type": "string", "format": "uri"}),
        json!({"type": "string", "format": "ipv6"}),
        json!({"type": "string", "format": "duration"}),
        json!({"enum": ["red", "a\nb", 7, 0.5, null, [1, 2], {"b": 1, "a": 2}]}),
        json!({"type": "array", "prefixItems": [word, {"type": "null"}], "items": {"const": 1}, "maxItems": 15}),
        json!({"type": "array", "items": {"const": 1}, "minItems": 11}),
        json!({"allOf": [{"properties": {"b": word}}], "required": ["a"], "$ref": "#/$defs/c",
            "$defs": {"c": closed(json!({"a": word, "b": true, "c": {"type": "null"}}))}, "type": "object"}),
        json!({"type": "object", "additionalProperties": word, "minProperties": 1, "maxProperties": 3}),
        json!({"type": "array", "x-guidance": {"json_allow_general_unicode_escapes": true}, "items": word}),
    ] {
        let ours = judge.compiler.json_schema(&schema.to_string()).unwrap();
        let one_line = json!({"whitespace_flexible": false, "item_separator": ", ?", "key_separator": ": ?"});
        schema.as_object_mut().unwrap().entry("x-guidance").or_insert(one_line);
        let theirs = judge.compiler.lark(&format!("start: %json {schema}")).unwrap();
        for seed in 0..20 {
            let (mut ours, mut theirs, mut text) = (ours.clone(), theirs.clone(), Vec::new());
            let rng = &mut Rng::new(seed);
            for _ in 0..40 {
                let allowed = judge.allowed(&mut ours).unwrap();
                let place = format!("{schema} after {}", String::from_utf8_lossy(&text));
                assert_eq!(allowed, judge.allowed(&mut theirs).unwrap(), "{place}");
                assert_eq!(ours.status().unwrap(), theirs.status().unwrap(), "{place}");
                if allowed.is_empty() {
                    break;
                }
                let token = *pick(rng, &allowed);
                ours.advance(token).unwrap();
                theirs.advance(token).unwrap();
                text.extend(judge.bytes(token));
            }
        }
    }
}
