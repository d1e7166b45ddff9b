//! The bytes of a cache file, as the README lays them out.

use std::io::Read;

use decode_core::{History, TokenId};
use twox_hash::XxHash64;

use crate::store::Text;
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"NGRAMCAC";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = 28;
const RECORD_HEADER_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 8;
const CUT_OFF: Error = Error::Damaged { cause: "it is cut off" };

/// Sequences in their encoded form, oldest first. Every one is whole and well formed.
#[derive(Default)]
pub(super) struct Body(Vec<u8>);

struct Record<'a> {
    scope: u64,
    prompt_len: usize,
    tokens: &'a [[u8; 4]],
}

impl Body {
    /// Reads a whole file and checks all of it. Memory grows with the bytes that arrive, not with a length field.
    /// An empty file, as `mktemp` makes, has no body.
    pub(super) fn read(mut reader: impl Read, fingerprint: u64) -> Result<Option<Self>> {
        let mut bytes = Vec::new();
        reader.by_ref().take(HEADER_BYTES as u64).read_to_end(&mut bytes)?;
        if bytes.is_empty() {
            return Ok(None);
        }
        let mut header = bytes.strip_prefix(MAGIC).ok_or(Error::NotACache)?;
        match u32::from_le_bytes(take(&mut header)?) {
            0 => return Err(Error::Damaged { cause: "its format version is 0" }),
            VERSION => {}
            version => return Err(Error::NewerFormat { version, supported: VERSION }),
        }
        let found = u64::from_le_bytes(take(&mut header)?);
        let rest = u64::from_le_bytes(take(&mut header)?).saturating_add(CHECKSUM_BYTES as u64);
        match reader.take(rest.saturating_add(1)).read_to_end(&mut bytes)? as u64 {
            read if read < rest => return Err(CUT_OFF),
            read if read > rest => return Err(Error::Damaged { cause: "it goes on past its end" }),
            _ => {}
        }
        let checksum = bytes.split_off(bytes.len() - CHECKSUM_BYTES);
        if checksum != XxHash64::oneshot(0, &bytes).to_le_bytes() {
            return Err(Error::Damaged { cause: "its checksum is wrong" });
        }
        if found != fingerprint {
            return Err(Error::OtherVocabulary { found, expected: fingerprint });
        }
        bytes.drain(..HEADER_BYTES);
        let mut unchecked = &bytes[..];
        while !unchecked.is_empty() {
            take_record(&mut unchecked)?;
        }
        Ok(Some(Self(bytes)))
    }

    pub(super) fn to_file(&self, fingerprint: u64) -> Vec<u8> {
        let len = (self.0.len() as u64).to_le_bytes();
        let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), &fingerprint.to_le_bytes(), &len, &self.0].concat();
        bytes.extend(XxHash64::oneshot(0, &bytes).to_le_bytes());
        bytes
    }

    pub(super) fn push(&mut self, Text { scope, history }: Text<'_>) {
        self.0.extend(scope.to_le_bytes());
        self.0.extend((history.prompt().len() as u32).to_le_bytes());
        self.0.extend((history.tokens().len() as u32).to_le_bytes());
        self.0.extend(history.tokens().iter().flat_map(|token| token.to_le_bytes()));
    }

    pub(super) fn for_each(&self, mut visit: impl FnMut(Text<'_>)) {
        let mut tokens = Vec::new();
        for record in self.records() {
            tokens.clear();
            tokens.extend(record.tokens.iter().copied().map(TokenId::from_le_bytes));
            visit(Text { scope: record.scope, history: History::new(&tokens, record.prompt_len) });
        }
    }

    /// Drops the oldest sequences for as long as the rest still have `tokens`.
    pub(super) fn keep_newest(&mut self, tokens: usize) {
        let mut held: usize = self.records().map(|record| record.tokens.len()).sum();
        let dropped = self.records().take_while(|record| {
            held -= record.tokens.len();
            held >= tokens
        });
        let bytes: usize = dropped.map(|record| RECORD_HEADER_BYTES + size_of_val(record.tokens)).sum();
        self.0.drain(..bytes);
    }

    fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || take_record(&mut rest).ok())
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (&field, rest) = bytes.split_first_chunk().ok_or(CUT_OFF)?;
    *bytes = rest;
    Ok(field)
}

fn take_record<'a>(bytes: &mut &'a [u8]) -> Result<Record<'a>> {
    let scope = u64::from_le_bytes(take(bytes)?);
    let prompt_len = u32::from_le_bytes(take(bytes)?) as usize;
    let len = u32::from_le_bytes(take(bytes)?) as usize;
    let tokens = bytes.as_chunks().0.get(..len).ok_or(Error::Damaged { cause: "a sequence runs past the end" })?;
    if prompt_len > len {
        return Err(Error::Damaged { cause: "a prompt is longer than its sequence" });
    }
    *bytes = &bytes[size_of_val(tokens)..];
    Ok(Record { scope, prompt_len, tokens })
}
