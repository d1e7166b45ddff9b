//! The container: a GGUF file's keys, and its list of tensors.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use serde_json::{Map, Number, Value};

use crate::{Error, FileError, Object, Result};

pub(crate) const MAGIC: [u8; 4] = *b"GGUF";

/// The largest vocabularies, of 262,144 tokens, take 16 MB.
const MAX_HEADER_BYTES: u64 = 64 << 20;
/// Keys, array items and tensors together. The largest vocabularies have 1.3 million.
const MAX_ITEMS: u64 = 1 << 21;
/// Models have dozens of keys, and some thousands of tensors at most.
const MAX_ENTRIES: u64 = 1 << 16;
/// GGML's limit.
const MAX_DIMENSIONS: u32 = 4;
/// That of a file with no `general.alignment`.
const DEFAULT_ALIGNMENT: usize = 32;

/// All that comes before the tensors' numbers.
#[derive(Debug)]
pub struct Header {
    /// The keys, with their values as JSON.
    pub keys: Object,
    /// In the file's order.
    pub tensors: Vec<TensorEntry>,
}

/// What a tensor is, and where its numbers lie.
#[derive(Debug)]
pub struct TensorEntry {
    /// Such as `blk.0.attn_q.weight`.
    pub name: String,
    /// The slowest dimension first, which is the reverse of the file's order.
    pub shape: Vec<u64>,
    /// GGML's number for its type.
    pub type_id: u32,
    /// From the start of the file.
    pub offset: u64,
}

impl Header {
    /// Reads the header of one file. [`Parts::find`](super::Parts::find) also takes split models.
    pub fn read(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io(path))?;
        let length = file.metadata().map_err(Error::io(path))?.len();
        let mut reader = Reader { source: BufReader::new(file), path, length, position: 0, items_left: MAX_ITEMS };
        reader.check_format()?;
        let (tensor_count, key_count) = (reader.count("tensors", MAX_ENTRIES)?, reader.count("keys", MAX_ENTRIES)?);
        let keys = reader.keys(key_count)?;
        let mut tensors = (0..tensor_count).map(|_| reader.tensor()).collect::<Result<Vec<_>>>()?;

        let alignment = keys.size("general.alignment", Some(DEFAULT_ALIGNMENT))? as u64;
        if !alignment.is_power_of_two() {
            return Err(keys.malformed(format!("`general.alignment` is {alignment}, which is not a power of two")));
        }
        let data = reader.position.next_multiple_of(alignment);
        for TensorEntry { name, offset, .. } in &mut tensors {
            if !offset.is_multiple_of(alignment) {
                return Err(keys.malformed(format!("tensor `{name}` does not start at a multiple of {alignment}")));
            }
            *offset =
                offset.checked_add(data).ok_or_else(|| keys.malformed(format!("the offset of `{name}` overflows")))?;
        }
        Ok(Self { keys, tensors })
    }
}

/// Checks each length against the file and the limits before it allocates.
struct Reader<'a> {
    source: BufReader<File>,
    path: &'a Path,
    length: u64,
    position: u64,
    items_left: u64,
}

impl Reader<'_> {
    fn check_format(&mut self) -> Result<()> {
        match &self.bytes()? {
            &MAGIC => {}
            b"vers" => return Err(self.malformed("it is a Git LFS pointer, and `git lfs pull` fetches the weights")),
            b"lmgg" | b"fmgg" | b"tjgg" => return Err(self.malformed("it is in the GGML format that came before GGUF")),
            _ => return Err(self.malformed("it is not in GGUF format")),
        }
        match self.u32()? {
            2 | 3 => Ok(()),
            version if matches!(version.swap_bytes(), 2 | 3) => Err(self.unknown_format("big-endian GGUF".into())),
            version => Err(self.unknown_format(format!("GGUF version {version} (not 2 or 3)"))),
        }
    }

    fn keys(&mut self, count: u64) -> Result<Object> {
        let mut keys = Map::new();
        for _ in 0..count {
            let key = self.lossy_text()?;
            let value = match self.u32()? {
                STRING => self.lossy_text()?.into(),
                ARRAY => self.array(&key)?,
                type_id => self.number(type_id, &key)?,
            };
            if keys.contains_key(&key) {
                return Err(self.malformed(format!("the key `{key}` is stored twice")));
            }
            keys.insert(key, value);
        }
        Ok(Object::new(self.path, keys))
    }

    fn array(&mut self, key: &str) -> Result<Value> {
        let type_id = self.u32()?;
        let count = self.count(&format!("items in `{key}`"), MAX_ITEMS)?;
        let item = |_| match type_id {
            // These are tokens, whose bytes must stay exact.
            STRING => String::from_utf8(self.text()?)
                .map(Value::from)
                .map_err(|_| self.malformed(format!("`{key}` holds text that is not UTF-8"))),
            ARRAY => Err(self.malformed(format!("`{key}` is an array of arrays"))),
            _ => self.number(type_id, key),
        };
        (0..count).map(item).collect()
    }

    fn number(&mut self, type_id: u32, key: &str) -> Result<Value> {
        Ok(match type_id {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            6 => float(f32::from_le_bytes(self.bytes()?).into()),
            7 => (self.bytes()? != [0]).into(),
            10 => self.u64()?.into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            12 => float(f64::from_le_bytes(self.bytes()?)),
            _ => return Err(self.malformed(format!("`{key}` has the unknown type {type_id}"))),
        })
    }

    fn tensor(&mut self) -> Result<TensorEntry> {
        let name = self.lossy_text()?;
        let dimensions = self.u32()?;
        if dimensions > MAX_DIMENSIONS {
            return Err(self.malformed(format!("tensor `{name}` has {dimensions} dimensions")));
        }
        let mut shape = (0..dimensions).map(|_| self.u64()).collect::<Result<Vec<_>>>()?;
        shape.reverse();
        Ok(TensorEntry { name, shape, type_id: self.u32()?, offset: self.u64()? })
    }

    fn count(&mut self, what: &str, limit: u64) -> Result<u64> {
        let (count, limit) = (self.u64()?, limit.min(self.items_left));
        if count > limit {
            return Err(self.malformed(format!("it claims {count} {what}, and the limit is {limit}")));
        }
        self.items_left -= count;
        Ok(count)
    }

    /// A stray byte in a model's description is no reason to refuse it.
    fn lossy_text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.text()?).into_owned())
    }

    fn text(&mut self) -> Result<Vec<u8>> {
        let length = self.u64()?;
        self.advance(length)?;
        let mut text = vec![0; length as usize];
        self.source.read_exact(&mut text).map_err(Error::io(self.path))?;
        Ok(text)
    }

    fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.advance(N as u64)?;
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes).map_err(Error::io(self.path))?;
        Ok(bytes)
    }

    fn advance(&mut self, bytes: u64) -> Result<()> {
        self.position = self.position.saturating_add(bytes);
        if self.position > MAX_HEADER_BYTES {
            return Err(self.malformed(format!("its header runs past the limit of {MAX_HEADER_BYTES} bytes")));
        }
        if self.position > self.length {
            return Err(Error::Truncated { path: self.path.to_owned(), expected: self.position, actual: self.length });
        }
        Ok(())
    }

    fn unknown_format(&self, format: String) -> Error {
        Error::UnknownFormat { path: self.path.to_owned(), format }
    }

    fn malformed(&self, problem: impl ToString) -> Error {
        Error::malformed(self.path, problem)
    }
}

// The numbers of two types of value in a header.
const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// JSON has no NaN or infinity. As text they are refused where a number is needed; as null they would count as absent.
fn float(number: f64) -> Value {
    Number::from_f64(number).map_or_else(|| number.to_string().into(), Value::Number)
}
