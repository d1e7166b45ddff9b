//! The bytes of a cache file, as the README lays them out.

use std::collections::HashSet;
use std::io::Read;

use decode_core::{History, TokenId};
use twox_hash::XxHash64;

use crate::recycle::table::Entry;
use crate::store::Text;
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"NGRAMCAC";
/// A cache with no predictions is written in this version, which every release reads.
const TEXT_ONLY: u32 = 1;
const WITH_PREDICTIONS: u32 = 2;
const HEADER_BYTES: usize = 28;
const RECORD_HEADER_BYTES: usize = 16;
const PREDICTION_BYTES: usize = 60;
const CHECKSUM_BYTES: usize = 8;
const CUT_OFF: Error = Error::Damaged { cause: "it is cut off" };

/// What a file holds, each part oldest first.
#[derive(Default)]
pub(super) struct Body {
    /// In their encoded form. Every one is whole and well formed.
    sequences: Vec<u8>,
    predictions: Vec<Entry>,
}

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
        let version = u32::from_le_bytes(take(&mut header)?);
        match version {
            0 => return Err(Error::Damaged { cause: "its format version is 0" }),
            TEXT_ONLY | WITH_PREDICTIONS => {}
            _ => return Err(Error::NewerFormat { version, supported: WITH_PREDICTIONS }),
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
        let mut content = &bytes[HEADER_BYTES..];
        let predictions = if version == WITH_PREDICTIONS { take_predictions(&mut content)? } else { Vec::new() };
        bytes.drain(..bytes.len() - content.len());
        let mut unchecked = &bytes[..];
        while !unchecked.is_empty() {
            take_record(&mut unchecked)?;
        }
        Ok(Some(Self { sequences: bytes, predictions }))
    }

    pub(super) fn to_file(&self, fingerprint: u64) -> Vec<u8> {
        let (version, predictions) = match &self.predictions[..] {
            [] => (TEXT_ONLY, Vec::new()),
            entries => (WITH_PREDICTIONS, encode_predictions(entries)),
        };
        let len = ((predictions.len() + self.sequences.len()) as u64).to_le_bytes();
        let header = [&MAGIC[..], &version.to_le_bytes(), &fingerprint.to_le_bytes(), &len].concat();
        let mut bytes = [&header[..], &predictions, &self.sequences].concat();
        bytes.extend(XxHash64::oneshot(0, &bytes).to_le_bytes());
        bytes
    }

    pub(super) fn push(&mut self, Text { scope, history }: Text<'_>) {
        self.sequences.extend(scope.to_le_bytes());
        self.sequences.extend((history.prompt().len() as u32).to_le_bytes());
        self.sequences.extend((history.tokens().len() as u32).to_le_bytes());
        self.sequences.extend(history.tokens().iter().flat_map(|token| token.to_le_bytes()));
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
        let mut bytes = 0;
        for record in self.records() {
            held -= record.tokens.len();
            if held < tokens {
                break;
            }
            bytes += RECORD_HEADER_BYTES + size_of_val(record.tokens);
        }
        self.sequences.drain(..bytes);
    }

    pub(super) fn predictions(&self) -> &[Entry] {
        &self.predictions
    }

    /// Adds `newer` in place of any with the same keys. The oldest then go, down to `capacity`, or to as many as there
    /// were if that is more: a process with a small table does not shrink the file of one with a large one.
    pub(super) fn merge_predictions(&mut self, newer: Vec<Entry>, capacity: usize) {
        let limit = capacity.max(self.predictions.len());
        let keys: HashSet<u64> = newer.iter().map(|entry| entry.key).collect();
        self.predictions.retain(|entry| !keys.contains(&entry.key));
        self.predictions.extend(newer);
        self.predictions.drain(..self.predictions.len().saturating_sub(limit));
    }

    fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let mut rest = &self.sequences[..];
        std::iter::from_fn(move || take_record(&mut rest).ok())
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (&field, rest) = bytes.split_first_chunk().ok_or(CUT_OFF)?;
    *bytes = rest;
    Ok(field)
}

fn encode_predictions(entries: &[Entry]) -> Vec<u8> {
    let mut bytes = (entries.len() as u64).to_le_bytes().to_vec();
    for entry in entries {
        bytes.extend(entry.key.to_le_bytes());
        bytes.extend(entry.rows.to_le_bytes());
        for (token, share) in entry.tokens.iter().zip(entry.shares) {
            bytes.extend(token.to_le_bytes());
            bytes.extend(share.to_le_bytes());
        }
    }
    bytes
}

fn take_predictions(bytes: &mut &[u8]) -> Result<Vec<Entry>> {
    let count = u64::from_le_bytes(take(bytes)?);
    if count == 0 || count > (bytes.len() / PREDICTION_BYTES) as u64 {
        return Err(Error::Damaged { cause: "it lacks the predictions that format version 2 must hold" });
    }
    (0..count).map(|_| take_prediction(bytes)).collect()
}

fn take_prediction(bytes: &mut &[u8]) -> Result<Entry> {
    let (key, rows) = (u64::from_le_bytes(take(bytes)?), u32::from_le_bytes(take(bytes)?));
    if rows == 0 {
        return Err(Error::Damaged { cause: "a prediction has no rows behind it" });
    }
    let mut entry = Entry { key, rows, ..Entry::default() };
    for (token, share) in entry.tokens.iter_mut().zip(&mut entry.shares) {
        (*token, *share) = (u32::from_le_bytes(take(bytes)?), u16::from_le_bytes(take(bytes)?));
    }
    Ok(entry)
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
