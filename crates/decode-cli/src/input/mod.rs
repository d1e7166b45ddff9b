//! Reads the files that people give the command.

mod cursor;
mod label;
mod records;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::mpsc::{self, Receiver};

use anyhow::{Context, Result, bail};
use decode_files::text_reader;
use flate2::bufread::MultiGzDecoder;
pub(crate) use label::Label;
pub(crate) use records::{MAX_RECORD_BYTES, Record, Records, keys};

use crate::output::note;

const GZIP_MAGIC: [u8; 2] = [0x1F, 0x8B];

/// The records of a file, or of standard input for `-`.
pub(crate) fn records(path: &Path) -> Result<Records<Box<dyn Read + Send>>> {
    Ok(Records::new(open(path)?))
}

/// The records of a file of requests. One that has none is no failure, but is worth a word, as it is often a failed export.
pub(crate) fn requests(path: &Path) -> Result<impl Iterator<Item = Record> + Send + use<>> {
    let mut records = records(path)?;
    let mut remark = Some(format!("There are no requests in {}", name(path)));
    Ok(std::iter::from_fn(move || {
        let record = records.next();
        if let Some(remark) = remark.take()
            && record.is_none()
        {
            note(remark);
        }
        record
    }))
}

fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// The whole of a text file, or of standard input for `-`, with CRLF and CR read as a newline.
pub(crate) fn text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    open(path)?.take(MAX_RECORD_BYTES as u64 + 1).read_to_end(&mut bytes).with_context(|| cannot_read(path))?;
    if bytes.len() > MAX_RECORD_BYTES {
        bail!("{} is over the limit of {} MiB", path.display(), MAX_RECORD_BYTES >> 20);
    }
    let text = records::utf8(&bytes).with_context(|| cannot_read(path))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Reads up to `capacity` items ahead on another thread, so that the command can work, and see signals, while its input
/// is silent.
pub(crate) fn read_ahead<I>(open: impl FnOnce() -> I + Send + 'static, capacity: usize) -> Receiver<I::Item>
where
    I: Iterator<Item: Send + 'static>,
{
    let (sender, receiver) = mpsc::sync_channel(capacity);
    std::thread::spawn(move || {
        for item in open() {
            if sender.send(item).is_err() {
                break;
            }
        }
    });
    receiver
}

/// Opens a file, gzipped or not, as text.
fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    let file: Box<dyn Read + Send> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).with_context(|| cannot_read(path))?),
    };
    let mut file = BufReader::new(file);
    let gzipped = file.fill_buf().with_context(|| cannot_read(path))?.starts_with(&GZIP_MAGIC);
    let bytes: Box<dyn Read + Send> = if gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    Ok(Box::new(text_reader(bytes)))
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
