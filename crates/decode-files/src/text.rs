use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, FileError, Result};

/// Gives UTF-8 without a byte-order mark, also where the mark says that `bytes` are UTF-16. Bytes that are not valid
/// UTF-8 are passed on, for the caller to refuse.
pub fn text_reader<R: Read>(bytes: R) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// The whole of a text file, decoded by [`text_reader`].
pub fn read_text(path: &Path) -> Result<String> {
    File::open(path).map(text_reader).and_then(io::read_to_string).map_err(Error::io(path))
}
