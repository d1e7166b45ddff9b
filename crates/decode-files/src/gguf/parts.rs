//! Models that are split over files named `NAME-00001-of-00003.gguf` and so on. The first has the keys.

use std::path::{Path, PathBuf};

use super::header::Header;
use crate::{Error, FileError, Result};

/// The files of a model, found from any one of them.
#[derive(Debug)]
pub struct Parts {
    given: PathBuf,
    /// What comes before the numbers in the files' names, if the model is split.
    stem: Option<String>,
    /// How many files there are.
    pub count: u16,
}

impl Parts {
    /// Finds the parts, and reads the header of the first.
    pub fn find(path: &Path) -> Result<(Self, Header)> {
        let header = Header::read(path)?;
        let (index, count) = place(&header)?;
        let mut parts = Self { given: path.to_owned(), stem: None, count };
        if count > 1 {
            let ending = ending(index, count);
            let stem = path.file_name().and_then(|name| name.to_str()?.strip_suffix(&ending));
            let problem = format!("it is one of {count} parts, and its name must end in `{ending}` to find the others");
            parts.stem = Some(stem.ok_or_else(|| Error::malformed(path, problem))?.to_owned());
        }
        let first = if index == 0 { header } else { parts.header(0)? };
        Ok((parts, first))
    }

    /// The file of a part, from 0.
    pub fn path(&self, index: u16) -> PathBuf {
        match &self.stem {
            Some(stem) => self.given.with_file_name(format!("{stem}{}", ending(index, self.count))),
            None => self.given.clone(),
        }
    }

    /// The header of a part, from 0.
    pub fn header(&self, index: u16) -> Result<Header> {
        let path = self.path(index);
        if !path.is_file() {
            return Err(Error::MissingPart { path, count: self.count.into() });
        }
        let header = Header::read(&path)?;
        if place(&header)? != (index, self.count) {
            return Err(Error::malformed(&path, "its `split.no` and `split.count` do not match its name"));
        }
        Ok(header)
    }
}

/// Which part a file is, from 0, and of how many.
fn place(header: &Header) -> Result<(u16, u16)> {
    let count = header.keys.get::<u16>("split.count")?.unwrap_or(1).max(1);
    let index = header.keys.get::<u16>("split.no")?.unwrap_or(0);
    if index >= count {
        return Err(header.keys.malformed(format!("`split.no` ({index}) is not below `split.count` ({count})")));
    }
    Ok((index, count))
}

fn ending(index: u16, count: u16) -> String {
    format!("-{:05}-of-{count:05}.gguf", index + 1)
}
