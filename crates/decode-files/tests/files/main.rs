//! Configs as programs and editors write them.

use std::fs;

use decode_files::{Object, Result};
use tempfile::NamedTempFile;

fn read(bytes: impl AsRef<[u8]>) -> Result<Object> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Object::read(file.path())
}

#[test]
fn infinities_load_in_both_of_pythons_forms() {
    let tagged = r#"{"__float__": "-Infinity"}, 0.5, {"__float__": "Infinity"}"#;
    for items in ["-Infinity, 0.5,Infinity", tagged] {
        let config = read(format!(r#"{{"inner": {{"limits": [{items}]}}}}"#)).unwrap();
        let limits: [f32; 3] = config.object("inner").unwrap().unwrap().require("limits").unwrap();
        assert_eq!(limits, [f32::NEG_INFINITY, 0.5, f32::INFINITY]);
    }
}

#[test]
fn a_number_that_must_be_finite_is_refused_by_its_key() {
    let config = read(r#"{"a": NaN, "b": Infinity, "c": {"__float__": "NaN"}}"#).unwrap();
    for key in ["a", "b", "c"] {
        let errors = [config.positive(key, Some(1.0)).unwrap_err(), config.size(key, Some(1)).unwrap_err()];
        assert!(errors.iter().all(|error| error.to_string().contains(&format!("`{key}`"))), "{errors:?}");
    }
}

#[test]
fn the_same_words_in_text_stay_text() {
    let config = read(r#"{"NaN": "é \" Infinity \\", "b": NaN, "c": "-Infinity"}"#).unwrap();
    assert_eq!(config.require::<String>("NaN").unwrap(), r#"é " Infinity \"#);
    assert_eq!(config.require::<String>("c").unwrap(), "-Infinity");
    for broken in [r#"{"a": NaNs}"#, r#"{"a": 1Infinity}"#, "{NaN: 1}"] {
        assert!(read(broken).is_err(), "{broken}");
    }
}

#[test]
fn a_byte_order_mark_says_how_text_is_decoded() {
    let marked = "\u{feff}{\"name\": \"é🦀\"}\r\n";
    let wide = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<_>>();
    for bytes in [marked.into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
        assert_eq!(read(bytes).unwrap().require::<String>("name").unwrap(), "é🦀");
    }
    assert!(read(b"{\"name\": \"caf\xE9\"}").unwrap_err().to_string().contains("UTF-8"));
}
