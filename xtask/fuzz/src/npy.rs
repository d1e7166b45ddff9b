//! Any bytes, bare and with a sound start, are refused or give a row that the file has room for.
#![no_main]

#[path = "../../../crates/decode-cli/src/sample/npy.rs"]
mod npy;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (shape, data) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').unwrap_or(0));
    let header = [b"{'descr': '<f2', 'fortran_order': True, 'shape': (", shape].concat();
    let wrapped = [&b"\x93NUMPY\x02\0"[..], &(header.len() as u32).to_le_bytes(), &header, data].concat();
    for (file, row) in [(bytes, None), (&wrapped, None), (&wrapped, Some(1))] {
        assert!(npy::read_row(file, row).map_or(true, |row| !row.is_empty() && 2 * row.len() <= file.len()));
    }
});
