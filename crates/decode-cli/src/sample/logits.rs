//! A request's `logits`: a list, or a row of a file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::npy;
use crate::flag_values;

const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_LOGITS: usize = 1 << 24;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RowOfFile {
    file: PathBuf,
    row: Option<usize>,
}

pub(super) fn read(logits: &Value) -> Result<Vec<f32>> {
    match logits {
        Value::Array(items) => (0..).zip(items).map(|(index, item)| logit(index, item)).collect(),
        Value::Object(_) => {
            let RowOfFile { file, row } = serde_path_to_error::deserialize(logits)?;
            read_file(&file, row).with_context(|| format!("cannot read {}", file.display()))
        }
        _ => bail!(r#"expected a list of numbers or {{"file": "x.npy", "row": 0}}, found {:.40}"#, logits.to_string()),
    }
}

/// Parses the flag: JSON as in a request, numbers between commas, or a file's name.
pub(super) fn flag(text: &str) -> Result<Value, String> {
    let unbracketed = text.trim().trim_start_matches('[').trim_end_matches(']');
    if let Some(numbers) = unbracketed.split(',').map(number_as_json).collect() {
        return Ok(Value::Array(numbers));
    }
    if text.trim_start().starts_with(['[', '{']) { flag_values::json(text) } else { Ok(json!({"file": text})) }
}

/// JSON has no infinity or NaN, so those stay text.
fn number_as_json(text: &str) -> Option<Value> {
    let text = text.trim();
    let number: f64 = text.parse().ok()?;
    Some(if number.is_finite() { json!(number) } else { json!(text) })
}

fn logit(index: usize, item: &Value) -> Result<f32> {
    if let Some(number) = item.as_f64() {
        return Ok(number as f32);
    }
    match item.as_str().map(str::parse::<f32>) {
        Some(Ok(special)) if !special.is_finite() => Ok(special),
        _ => bail!(r#"entry {index} is {:.40}; use a number, "-inf", "inf" or "nan""#, item.to_string()),
    }
}

fn read_file(path: &Path, row: Option<usize>) -> Result<Vec<f32>> {
    let metadata = path.metadata()?;
    ensure!(metadata.is_file(), "it is not a regular file");
    ensure!(metadata.len() <= MAX_FILE_BYTES, "it is over the limit of {} GiB; save fewer rows", MAX_FILE_BYTES >> 30);
    let logits = npy::read_row(&std::fs::read(path)?, row)?;
    ensure!(logits.len() <= MAX_LOGITS, "the row has {} logits and the limit is {MAX_LOGITS}", logits.len());
    Ok(logits)
}
