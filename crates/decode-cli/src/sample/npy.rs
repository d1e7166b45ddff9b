//! Reads a row of logits from the bytes of a NumPy `.npy` file.

use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use npyz::half::f16;
use npyz::{DType, NpyFile, NpyHeader, Order, TypeChar};

const FIX: &str = "save a float16, float32 or float64 array with numpy.save";
/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;
/// An array of plain numbers has one for its keys, and one for its shape.
const MAX_BRACKETS: usize = 2;

/// Row `row` of a 2-D array, or the whole of a 1-D one. An array with just one row needs no `row`.
pub(crate) fn read_row(file: &[u8], row: Option<usize>) -> Result<Vec<f32>> {
    check_start(file)?;
    let mut data = file;
    let header = NpyHeader::from_reader(&mut data).context("its header is not valid")?;
    let size = match header.dtype() {
        DType::Plain(kind) if kind.type_char() == TypeChar::Float && kind.size_field() <= 8 => kind.size_field(),
        other => bail!("its values have type {:.20}; {FIX}", other.descr()),
    };
    let shape = header.shape();
    let (rows, width) = match *shape {
        [width] => (1, width as usize),
        [rows, width] => (rows as usize, width as usize),
        _ => bail!("the array has {} dimensions; it must be [vocabulary] or [rows, vocabulary]", shape.len()),
    };
    let needed = u128::from(header.len()) * u128::from(size);
    ensure!(needed == data.len() as u128, "shape {shape:?} needs {needed} bytes of data and there are {}", data.len());
    ensure!(needed > 0, "the array is empty: its shape is {shape:?}");
    ensure!(row.is_some() || rows == 1, "the array has {rows} rows; give a `row`");
    let row = row.unwrap_or(0);
    ensure!(row < rows, "there is no row {row}; the array's rows are 0 to {}", rows - 1);

    let (first, stride) = if header.order() == Order::Fortran { (row, rows) } else { (row * width, 1) };
    let places = (0..width).map(|column| (first + column * stride) as u64);
    let array = NpyFile::with_header(header, Cursor::new(data));
    match size {
        2 => values(array, places, f16::to_f32),
        4 => values(array, places, |value: f32| value),
        _ => values(array, places, |value: f64| value as f32),
    }
}

fn values<T: npyz::Deserialize>(
    array: NpyFile<Cursor<&[u8]>>,
    places: impl Iterator<Item = u64>,
    convert: fn(T) -> f32,
) -> Result<Vec<f32>> {
    let mut array = array.data()?;
    places.map(|place| Ok(convert(array.read_at(place)?))).collect()
}

/// npyz trusts a header: it allocates the length that is claimed, parses to any depth, and multiplies sizes unchecked.
fn check_start(file: &[u8]) -> Result<()> {
    ensure!(!file.starts_with(b"PK"), "it is a zip archive, as .npz and .pt files are; {FIX}");
    let header = match file.strip_prefix(b"\x93NUMPY").with_context(|| format!("it is not a .npy file; {FIX}"))? {
        [1, _, a, b, rest @ ..] => rest.get(..u16::from_le_bytes([*a, *b]).into()),
        [_, _, a, b, c, d, rest @ ..] => rest.get(..u32::from_le_bytes([*a, *b, *c, *d]) as usize),
        _ => None,
    };
    let header = header.context("the file ends inside its header")?;
    let brackets = header.iter().filter(|byte| b"([{".contains(byte)).count();
    ensure!(header.len() <= MAX_HEADER_BYTES && brackets <= MAX_BRACKETS, "its values are not plain numbers; {FIX}");
    let shape = header.split(|byte| b"()".contains(byte)).nth(1).unwrap_or_default();
    let shape = String::from_utf8_lossy(shape);
    let mut sizes = shape.trim().split_terminator(',').map(|size| size.trim().parse::<u64>().ok());
    sizes.try_fold(1u64, |count, size| count.checked_mul(size?.max(1))).context("the header has no valid `shape`")?;
    Ok(())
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
        let with_shape = |shape: &str| file("<f4", "False", shape, &six("<f4"));
        for (bytes, row, cause) in [
            (b"1.0, 2.0".to_vec(), None, "not a .npy file"),
            (b"PK\x03\x04".to_vec(), None, "zip archive"),
            (b"\x93NUMPY\x09\x00\0\0\0\0".to_vec(), None, "version: (9, 0)"),
            (with_shape("(6,)")[..20].to_vec(), None, "ends inside its header"),
            (file("<i4", "False", "(6,)", &six("<f4")), None, "type '<i4'"),
            (file("<f4", "0", "(6,)", &six("<f4")), None, "'fortran_order'"),
            (file("<f4", "False", "(3, 0)", &[]), Some(0), "empty"),
            (with_shape("(-6,)"), None, "`shape`"),
            (with_shape(&"(".repeat(5000)), None, "not plain numbers"),
            (with_shape("()"), None, "0 dimensions"),
            (with_shape("(1, 2, 3)"), None, "3 dimensions"),
            (with_shape("(7,)"), None, "needs 28 bytes of data and there are 24"),
            (with_shape("(18446744073709551615, 18446744073709551615)"), None, "`shape`"),
            (with_shape("(2, 3)"), None, "give a `row`"),
            (with_shape("(2, 3)"), Some(2), "no row 2"),
        ] {
            let message = format!("{:#}", read_row(&bytes, row).unwrap_err());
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
