//! Reads a row of logits from the bytes of a NumPy `.npy` file.

use anyhow::{Context, Result, bail, ensure};

const FIX: &str = "save a float16, float32 or float64 array with numpy.save";

/// Row `row` of a 2-D array, or the whole of a 1-D one. An array with just one row needs no `row`.
pub(crate) fn read_row(file: &[u8], row: Option<usize>) -> Result<Vec<f32>> {
    let (header, data) = split(file)?;
    let Header { big_endian, size, fortran_order, shape } = Header::parse(header)?;
    let (rows, width) = match shape[..] {
        [width] => (1, width),
        [rows, width] => (rows, width),
        _ => bail!("the array has {} dimensions; it must be [vocabulary] or [rows, vocabulary]", shape.len()),
    };
    let needed = (rows as u128 * width as u128).saturating_mul(size as u128);
    ensure!(needed == data.len() as u128, "shape {shape:?} needs {needed} bytes of data and there are {}", data.len());
    ensure!(needed > 0, "the array is empty: its shape is {shape:?}");
    ensure!(row.is_some() || rows == 1, "the array has {rows} rows; give a `row`");
    let row = row.unwrap_or(0);
    ensure!(row < rows, "there is no row {row}; the array's rows are 0 to {}", rows - 1);

    let (first, stride) = if fortran_order { (row, rows) } else { (row * width, 1) };
    let values = data.chunks_exact(size).skip(first).step_by(stride).take(width).map(|bytes| bits(bytes, big_endian));
    Ok(match size {
        2 => {
            let mut logits = vec![0.0; width];
            decode_core::row::widen_f16(&values.map(|bits| bits as u16).collect::<Vec<_>>(), &mut logits);
            logits
        }
        4 => values.map(|bits| f32::from_bits(bits as u32)).collect(),
        _ => values.map(|bits| f64::from_bits(bits) as f32).collect(),
    })
}

/// The number that up to eight bytes spell.
fn bits(bytes: &[u8], big_endian: bool) -> u64 {
    let mut word = [0; 8];
    if big_endian {
        word[8 - bytes.len()..].copy_from_slice(bytes);
        u64::from_be_bytes(word)
    } else {
        word[..bytes.len()].copy_from_slice(bytes);
        u64::from_le_bytes(word)
    }
}

/// The header's text, and the data.
fn split(file: &[u8]) -> Result<(&str, &[u8])> {
    ensure!(!file.starts_with(b"PK"), "it is a zip archive, as .npz and .pt files are; {FIX}");
    let parts = match file.strip_prefix(b"\x93NUMPY").with_context(|| format!("it is not a .npy file; {FIX}"))? {
        [1, 0, a, b, rest @ ..] => rest.split_at_checked(u16::from_le_bytes([*a, *b]).into()),
        [2 | 3, 0, a, b, c, d, rest @ ..] => rest.split_at_checked(u32::from_le_bytes([*a, *b, *c, *d]) as usize),
        [major, minor, _, _, _, _, ..] => bail!("it has .npy version {major}.{minor}; only 1.0, 2.0 and 3.0 are read"),
        _ => None,
    };
    let (header, data) = parts.context("the file ends inside its header")?;
    Ok((str::from_utf8(header).context("the header is not text")?, data))
}

struct Header {
    big_endian: bool,
    /// Bytes per value.
    size: usize,
    fortran_order: bool,
    shape: Vec<usize>,
}

impl Header {
    /// Reads a Python literal such as `{'descr': '<f4', 'fortran_order': False, 'shape': (24, 49152), }`.
    fn parse(text: &str) -> Result<Self> {
        let text = text.replace('"', "'").replace(char::is_whitespace, "");
        let after = |key: &str| text.split_once(&format!("'{key}':")).map(|(_, rest)| rest);
        let between = |key, open, close| Some(after(key)?.strip_prefix(open)?.split_once(close)?.0);

        let (big_endian, size) = match between("descr", '\'', '\'') {
            Some(descr @ ("<f2" | "<f4" | "<f8" | ">f2" | ">f4" | ">f8")) => {
                (descr.starts_with('>'), descr[2..].parse()?)
            }
            Some(descr) => bail!("its values have type '{descr:.20}'; {FIX}"),
            None => bail!("its values are not plain numbers; {FIX}"),
        };
        let fortran_order = match after("fortran_order") {
            Some(rest) if rest.starts_with("True") => true,
            Some(rest) if rest.starts_with("False") => false,
            _ => bail!("the header has no valid `fortran_order`"),
        };
        let shape = between("shape", '(', ')')
            .and_then(|sizes| sizes.split_terminator(',').map(|size| size.parse().ok()).collect())
            .context("the header has no valid `shape`")?;
        Ok(Self { big_endian, size, fortran_order, shape })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::read_row;

    fn file(descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran_order}, 'shape': {shape}, }}  \n");
        [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
    }

    /// The numbers 1 to 6.
    fn six(descr: &str) -> Vec<u8> {
        let values = (1u8..).zip([0x3c00u16, 0x4000, 0x4200, 0x4400, 0x4500, 0x4600]).map(|(value, half)| {
            let bytes = match &descr[1..] {
                "f2" => half.to_le_bytes().to_vec(),
                "f4" => f32::from(value).to_le_bytes().to_vec(),
                _ => f64::from(value).to_le_bytes().to_vec(),
            };
            if descr.starts_with('>') { bytes.into_iter().rev().collect() } else { bytes }
        });
        values.flatten().collect()
    }

    #[test]
    fn every_width_byte_order_and_layout_is_read() {
        for descr in ["<f2", "<f4", "<f8", ">f2", ">f4", ">f8"] {
            let read = |order, shape, row| read_row(&file(descr, order, shape, &six(descr)), row).unwrap();
            assert_eq!(read("False", "(6,)", None), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
            assert_eq!(read("False", "(1, 6)", None), read("True", "(6,)", Some(0)));
            assert_eq!(read("False", "(2, 3)", Some(1)), [4.0, 5.0, 6.0]);
            assert_eq!(read("True", "(2, 3)", Some(1)), [2.0, 4.0, 6.0]);
        }
    }

    #[test]
    fn later_versions_have_a_longer_length() {
        let first = file("<f4", "False", "(6,)", &six("<f4"));
        let second = [b"\x93NUMPY\x02\x00", &first[8..10], &[0, 0], &first[10..]].concat();
        assert_eq!(read_row(&second, None).unwrap(), read_row(&first, None).unwrap());
    }

    #[test]
    fn a_bad_file_gets_its_cause() {
        let with_shape = |shape| file("<f4", "False", shape, &six("<f4"));
        for (bytes, row, cause) in [
            (b"1.0, 2.0".to_vec(), None, "not a .npy file"),
            (b"PK\x03\x04".to_vec(), None, "zip archive"),
            (b"\x93NUMPY\x09\x00\0\0\0\0".to_vec(), None, "version 9.0"),
            (with_shape("(6,)")[..20].to_vec(), None, "ends inside its header"),
            (file("<i4", "False", "(6,)", &six("<f4")), None, "type '<i4'"),
            (file("<f4", "0", "(6,)", &six("<f4")), None, "`fortran_order`"),
            (file("<f4", "False", "(3, 0)", &[]), Some(0), "empty"),
            (with_shape("(-6,)"), None, "`shape`"),
            (with_shape("()"), None, "0 dimensions"),
            (with_shape("(1, 2, 3)"), None, "3 dimensions"),
            (with_shape("(7,)"), None, "needs 28 bytes of data and there are 24"),
            (with_shape("(18446744073709551615, 18446744073709551615)"), None, "bytes of data"),
            (with_shape("(2, 3)"), None, "give a `row`"),
            (with_shape("(2, 3)"), Some(2), "no row 2"),
        ] {
            let message = read_row(&bytes, row).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_mangled_file_never_panics(
            edits in vec((any::<Index>(), prop_oneof![any::<u8>(), b'('..=b'9']), 0..4),
            cut in proptest::option::weighted(0.2, any::<Index>()),
            fortran_order in prop_oneof![Just("True"), Just("False")],
            row in proptest::option::of(0usize..3),
        ) {
            let mut bytes = file("<f4", fortran_order, "(2, 3)", &six("<f4"));
            for (at, byte) in edits {
                *at.get_mut(&mut bytes) = byte;
            }
            bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
            if let Ok(logits) = read_row(&bytes, row) {
                prop_assert!((1..=12).contains(&logits.len()));
            }
        }
    }
}
