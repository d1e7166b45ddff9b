//! Any bytes split into records, in order, and a line that is one object gives exactly that.
#![no_main]

#[allow(dead_code)]
#[path = "../../../crates/decode-cli/src/input"]
mod input {
    mod cursor;
    pub(crate) mod label;
    pub(crate) mod records;
}

use input::records;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read: Vec<_> = records::Records::new(bytes).take(bytes.len() + 2).collect();
    assert!(read.len() <= bytes.len() + 1 && read.is_sorted_by_key(|record| record.label.line));
    for keys in read.into_iter().filter_map(|record| records::keys(record.text).ok()) {
        let line = serde_json::to_vec(&keys).unwrap();
        let again: Vec<_> =
            records::Records::new(&line[..]).map(|record| records::keys(record.text).unwrap().len()).collect();
        assert_eq!(again, [keys.len()]);
    }
});
