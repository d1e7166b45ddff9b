//! What particular schemas allow.

use decode_core::ConstraintStatus::{DeadEnd, Met};
use serde_json::{Value, json};

use crate::{check_texts, compiler, status_after};

/// The schema means the same alone and in a Lark grammar.
#[track_caller]
fn check(schema: Value, valid: &[&str], invalid: &[&str]) {
    let source = schema.to_string();
    check_texts(&compiler().json_schema(&source).unwrap(), &source, valid, invalid);
    let embedded = format!("start: %json {source}");
    check_texts(&compiler().lark(&embedded).unwrap(), &embedded, valid, invalid);
}

fn parsed(source: &str) -> Value {
    serde_json::from_str(source).unwrap()
}

#[test]
fn an_exclusive_bound_is_left_out_even_when_read_as_a_double() {
    let range = |low: f64, high: f64| json!({"type": "number", "exclusiveMinimum": low, "maximum": high});
    check(range(0.0, 0.5), &["0.5", "0.50", "0.0001"], &["0", "0.0", "-0", "0.51"]);
    check(range(1.0, 1.5), &["1.1", "1.0000000000000002"], &["1", "1.0", "1.00000000000000001"]);
    check(range(0.0, 1.0), &["1"], &[&format!("0.{}1", "0".repeat(330))]);
    check(json!({"exclusiveMaximum": -1}), &["-1.5", "-2"], &["-1", "-1.0", "-0.5"]);
    check(json!({"type": "integer", "minimum": 1, "exclusiveMinimum": true}), &["2"], &["1"]);
}

#[test]
fn integer_types_have_their_whole_range() {
    let (min, max) = (i64::MIN.to_string(), i64::MAX.to_string());
    let outside = ["-9223372036854775809", "9223372036854775808"];
    check(json!({"type": "integer", "minimum": i64::MIN, "maximum": i64::MAX}), &[&min, "0", &max], &outside);
    check(json!({"type": "integer", "format": "int64"}), &[&min, "0", &max], &outside);
    check(json!({"type": "integer", "format": "uint8", "minimum": 0.0}), &["0", "255"], &["256", "-1"]);
    check(
        json!({"type": "integer", "minimum": 10_000_000_000_000_000_000_u64, "maximum": u64::MAX}),
        &["10000000000000000000", "18446744073709551615"],
        &[&max, "9999999999999999999", "18446744073709551616"],
    );
    let u128_range = parsed(&format!(r#"{{"type": "integer", "minimum": 0, "maximum": {}}}"#, u128::MAX));
    check(u128_range, &[&(u128::MAX / 2).to_string()], &["340282366920938463463374607431768211456"]);
}

#[test]
fn very_large_and_very_small_ranges_allow_exponents() {
    let range = |low: f64, high: f64| json!({"type": "number", "minimum": low, "maximum": high});
    check(range(-3.4e38, 3.4e38), &["0", "-1.5", "6.02e23", "-3.3E+38", "1e-07"], &["3.5e38", "-1e39"]);
    check(range(f64::MIN, f64::MAX), &["1.79e308", "12.5"], &["1.8e308"]);
    check(range(1e-300, 2.5e-300), &["1e-300", "2.5e-300"], &["0", "2.6e-300", "9e-301", "1e300"]);
}

#[test]
fn a_number_is_finite_as_a_double() {
    let (long, too_long) = ("9".repeat(308), "9".repeat(309));
    let valid = ["-0", "1.5e10", "12E+5", "0.5e-9999", "1e308", "-1.7976931348623157e308", &long];
    let invalid = ["9e9999", "1.8e308", "-2E+308", "1000e306", &too_long, &format!("{long}e1")];
    check(json!({"type": "number"}), &valid, &invalid);
    check(json!({"type": "integer"}), &[], &[&format!("-{too_long}")]);
    check(json!({"minimum": 0, "multipleOf": 3}), &[&long], &[&too_long]);
    check(json!({"type": "integer", "minimum": 1e308}), &[&"1".repeat(309)], &[&too_long]);
}

#[test]
fn an_unknown_format_is_what_its_pattern_says() {
    let phone = json!({"type": "string", "format": "e164", "pattern": r"^\+[1-9]\d{6,14}$"});
    check(phone, &[r#""+1234567""#], &[r#""1234567""#]);
    let both = json!({"format": "ends_with", "allOf": [{"pattern": "^a.*"}, {"pattern": ".*b$"}]});
    check(both, &[r#""axb""#], &[r#""ax""#]);
    check(json!({"format": "date", "pattern": "^2"}), &[r#""2024-01-01""#], &[r#""2""#]);
}

#[test]
fn multiples_are_exact() {
    check(json!({"multipleOf": 0.01, "minimum": 0.05}), &["0.07", "1.1", "3"], &["0.04", "0.075"]);
    check(json!({"allOf": [{"multipleOf": 0.4}, {"multipleOf": 0.6}]}), &["1.2", "-6"], &["0.4", "0.6", "1"]);
    check(json!({"type": "integer", "multipleOf": 1e12}), &["0", "3000000000000"], &["300000000000"]);
    check(json!({"multipleOf": 1 << 30, "minimum": 1, "maximum": 1e12}), &["2147483648"], &["0", "2147483647"]);
    check(json!({"multipleOf": 1 << 15, "minimum": 1}), &["98304"], &["0", "98305"]);
    check(json!({"multipleOf": 3e-12, "minimum": 0, "maximum": 1e-11}), &["0.000000000009"], &["0.00000000001"]);
    check(json!({"enum": [0.3, 0.35, 7], "multipleOf": 0.1, "maximum": 5}), &["0.3"], &["0.35", "7"]);
}

#[test]
fn a_tuple_is_kept_in_each_spelling() {
    let prefix = json!([{"const": "a"}, {"const": 1}]);
    for schema in [
        json!({"prefixItems": prefix, "additionalItems": false}),
        json!({"prefixItems": prefix, "items": false}),
        json!({"items": prefix, "additionalItems": false}),
    ] {
        check(schema, &[r#"["a",1]"#, r#"["a"]"#], &["[1,1]", r#"["a",1,1]"#]);
    }
}

#[test]
fn counts_of_items_are_exact() {
    for (min, max) in [(0, 0), (0, 1), (1, 2), (0, 7), (3, 8), (6, 6), (5, 17), (2, i32::MAX as usize)] {
        let schema = json!({"items": {"const": 1}, "minItems": min, "maxItems": max});
        let grammar = compiler().json_schema(&schema.to_string()).unwrap();
        for count in 0..20 {
            let status = status_after(&grammar, &json!(vec![1; count]).to_string());
            assert_eq!(status == Met, (min..=max).contains(&count), "{count} under {schema}");
        }
    }
}

#[test]
fn a_repeated_key_does_not_count_twice() {
    let schema = json!({"properties": {"a": true, "b": true}, "minProperties": 2, "maxProperties": 3});
    let valid = [r#"{"a":1,"b":1}"#, r#"{"b":1,"x":1}"#, r#"{"a":1,"x":1,"y":1}"#];
    let invalid = [r#"{"x":1,"x":1}"#, r#"{"a":1,"a":1}"#, r#"{"a":1}"#, r#"{"a":1,"b":1,"x":1,"y":1}"#];
    check(schema, &valid, &invalid);
}

#[test]
fn an_escape_cannot_disguise_a_key() {
    let schema = json!({"properties": {"a": {"type": "null"}, "\n": false}, "patternProperties": {"^b": false}});
    check(schema, &[r#"{"a":null,"c":1}"#], &[r#"{"\u0061":1}"#, r#"{"\u000a":1}"#, r#"{"\u0062":1}"#]);
}

#[test]
fn a_pattern_can_exclude_quotes_and_backslashes() {
    check(json!({"pattern": r#"^[^"\\]*$"#}), &[r#""a\n\u0000""#], &[r#""\"""#, r#""\\""#]);
}

#[test]
fn a_pattern_matches_anywhere_unless_it_is_anchored() {
    check(json!({"pattern": "^a|(b$)|cd"}), &[r#""ax""#, r#""xb""#, r#""xcdx""#], &[r#""xa""#, r#""bx""#]);
}

#[test]
fn formats_have_only_real_values() {
    for (format, valid, invalid) in [
        ("date", "2024-02-29 2000-02-29 1999-12-31", "2023-02-29 1900-02-29 0000-01-01 2024-04-31"),
        ("date-time", "2024-02-29T23:59:59.5Z", "2023-02-29T00:00:00Z 2024-01-01T10:00:60Z"),
        ("uuid4", "01234567-89ab-4def-8123-456789abcdef", "01234567-89ab-1def-8123-456789abcdef"),
        ("hostname", "a a-b.example a--b", "-a xn--a"),
        ("ipvanynetwork", "10.0.0.0/8 fe80::/64", "10.0.0.1/8 fe80::1/64 10.0.0.0/33"),
        ("base64", "YQ== YWI= YWJj", "YQ YR=="),
    ] {
        let grammar = compiler().json_schema(&json!({"format": format}).to_string()).unwrap();
        let is_met = |text| status_after(&grammar, &format!("\"{text}\"")) == Met;
        assert!(valid.split(' ').all(is_met) && !invalid.split(' ').any(is_met), "{format}");
    }
    for format in ["path", "file-path", "directory-path", "binary", "password"] {
        check(json!({"type": "string", "format": format}), &[r#""any text""#], &["1"]);
    }
}

#[test]
fn one_of_takes_branches_that_exclude_each_other() {
    let pet = |kind| json!({"type": "object", "properties": {"kind": {"const": kind}}, "required": ["kind"]});
    check(
        json!({"$defs": {"A": pet("cat"), "B": pet("dog")}, "oneOf": [{"$ref": "#/$defs/A"}, {"$ref": "#/$defs/B"}]}),
        &[r#"{"kind":"cat"}"#, r#"{"kind":"dog"}"#],
        &[r#"{"kind":"cow"}"#],
    );
    check(json!({"type": "number", "oneOf": [{"maximum": 1}, {"exclusiveMinimum": 1}]}), &["1", "1.5"], &["null"]);
    let many: Vec<_> = (0..3000).map(|n| json!({"const": n, "title": "t"})).collect();
    check(json!({"oneOf": many}), &["2999"], &["3000"]);
}

#[test]
fn nullable_adds_null_to_the_type() {
    check(json!({"type": "string", "nullable": true, "minLength": 1}), &["null", r#""a""#], &[r#""""#]);
    check(json!({"type": "string", "nullable": false}), &[r#""a""#], &["null"]);
}

#[test]
fn property_names_limit_the_keys() {
    let listed = json!({"propertyNames": {"enum": ["red", "green"]}, "additionalProperties": {"type": "integer"}});
    let invalid = [r#"{"blue":1}"#, r#"{"red":null}"#, r#"{"red":1,"red":1}"#];
    check(listed, &["{}", r#"{"red":1,"green":2}"#, r#"{"green":2}"#], &invalid);
    let short = json!({"propertyNames": {"maxLength": 1}, "properties": {"long": true}});
    check(short, &[r#"{"x":1}"#], &[r#"{"xy":1}"#, r#"{"long":1}"#]);
}

#[test]
fn references_follow_ids_anchors_and_pointers() {
    let schema = json!({
        "$id": "https://example.com/a/root.json",
        "prefixItems": [{"$ref": "b.json#x"}, {"$ref": "#/x-types/a~1b%25"}, {"$ref": "#", "maxItems": 1}],
        "$defs": {"b": {"$id": "b.json", "$defs": {"c": {"$anchor": "x", "const": 1}}}},
        "x-types": {"a/b%": {"const": 2}},
    });
    check(schema, &["[1,2,[1]]"], &["[2]", "[1,1]", "[1,2,[1,2]]"]);
}

#[test]
fn what_could_never_be_completed_is_never_begun() {
    let endless = json!({"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/endless"}});
    for impossible in [
        json!({"$ref": "#/$defs/endless"}),
        json!({"type": "integer", "minimum": 1, "maximum": 6, "multipleOf": 7}),
        json!({"type": "string", "pattern": "^a$", "minLength": 2}),
        json!({"type": "object", "required": ["b"], "additionalProperties": false}),
    ] {
        let schema = json!({"$defs": {"endless": endless}, "properties": {"a": impossible}});
        let grammar = compiler().json_schema(&schema.to_string()).unwrap();
        assert_eq!([r#"{"a""#, r#"{"ab":1}"#].map(|text| status_after(&grammar, text)), [DeadEnd, Met], "{schema}");
    }
}

#[test]
fn an_object_can_have_as_many_optional_properties_as_the_limit_says() {
    let properties: Value = (0..1000).map(|n| (format!("p{n}"), json!({"type": "integer"}))).collect();
    check(json!({"properties": properties}), &[r#"{"p0":1,"p500":2,"p999":3,"x":4}"#], &[r#"{"p1":null}"#]);
}

#[test]
fn lenience_drops_and_lists_only_what_cannot_be_enforced() {
    let schema = json!({
        "type": "array", "uniqueItems": true, "maxItems": 3, "title": "t",
        "prefixItems": [
            {"type": "string", "format": "colour", "pattern": "(?<!a)b", "maxLength": 1, "not": {}},
            {"oneOf": [{"type": "integer"}, {"type": "number"}], "not": {}, "multipleOf": 1234567},
            {"type": "object", "minProperties": 2},
        ],
    });
    let (grammar, mut ignored) = compiler().lenient_json_schema(&schema.to_string()).unwrap();
    ignored.sort();
    assert_eq!(ignored, ["format", "minProperties", "multipleOf", "not", "oneOf", "pattern", "uniqueItems"]);
    assert_eq!([r#"["a",1,{}]"#, r#"["ab""#].map(|text| status_after(&grammar, text)), [Met, DeadEnd]);
    assert!(compiler().lenient_json_schema(r#"{"type": "null"}"#).unwrap().1.is_empty());
    assert!(compiler().lenient_json_schema(r#"{"type": "strng"}"#).is_err());
}
