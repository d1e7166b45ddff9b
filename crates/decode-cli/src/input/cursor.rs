//! A place in a stream of text, and the record that is being read from it.

use std::io::{self, BufRead, BufReader, Read};

use decode_engine::json::MAX_BYTES;
use serde::de::IgnoredAny;

#[derive(Debug)]
pub(super) struct Cursor<R> {
    reader: BufReader<R>,
    pub(super) line: usize,
    pub(super) column: usize,
    /// Whether the line has had only white space so far.
    pub(super) in_margin: bool,
    /// After a carriage return, a line feed starts no second line.
    after_return: bool,
    /// What was kept, cut off just past the limit.
    pub(super) text: Vec<u8>,
}

impl<R: Read> Cursor<R> {
    pub(super) fn new(reader: R) -> Self {
        let reader = BufReader::new(reader);
        Self { reader, line: 1, column: 0, in_margin: true, after_return: false, text: Vec::new() }
    }

    pub(super) fn is_full(&self) -> bool {
        self.text.len() > MAX_BYTES
    }

    pub(super) fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.reader.fill_buf()?.first().copied())
    }

    /// Moves past `byte`, which [`peek`](Self::peek) gave.
    pub(super) fn skip(&mut self, byte: u8) {
        self.line += usize::from(byte == b'\r' || (byte == b'\n' && !self.after_return));
        self.column = if is_line_end(byte) { 0 } else { self.column + 1 };
        self.in_margin = is_line_end(byte) || (self.in_margin && byte.is_ascii_whitespace());
        self.after_return = byte == b'\r';
        self.reader.consume(1);
    }

    /// Passes over bytes while they are `unwanted`, and returns the one that is not.
    pub(super) fn skip_while(&mut self, unwanted: impl Fn(u8) -> bool) -> io::Result<Option<u8>> {
        loop {
            match self.peek()? {
                Some(byte) if unwanted(byte) => self.skip(byte),
                next => return Ok(next),
            }
        }
    }

    pub(super) fn keep(&mut self, byte: u8) {
        if !self.is_full() {
            self.text.push(byte);
        }
        self.skip(byte);
    }

    /// Keeps the rest of the line, or enough of it to pass the limit.
    pub(super) fn keep_line(&mut self) -> io::Result<()> {
        while !self.is_full() {
            let buffered = self.reader.fill_buf()?;
            let len = buffered.iter().position(|&byte| is_line_end(byte)).unwrap_or(buffered.len());
            if len == 0 {
                break;
            }
            self.text.extend_from_slice(&buffered[..len]);
            self.reader.consume(len);
            (self.column, self.in_margin, self.after_return) = (self.column + len, false, false);
        }
        Ok(())
    }

    /// Keeps the rest of the JSON value that `start` begins. False if it is not valid, and then the byte at fault is next.
    pub(super) fn keep_value(&mut self, start: &[u8]) -> io::Result<bool> {
        let before = self.text.len();
        let mut feed = Feed { cursor: self, shown: None };
        let mut values = serde_json::Deserializer::from_reader(start.chain(&mut feed)).into_iter::<IgnoredAny>();
        match (values.next(), values.byte_offset()) {
            (Some(Ok(_)), length) => {
                // The parser sees one byte more than a number has, and none after a closing brace.
                if let Some(last) = feed.shown.filter(|_| before + length > start.len() + self.text.len()) {
                    self.keep(last);
                }
                Ok(true)
            }
            (Some(Err(error)), _) if error.is_io() => Err(error.into()),
            _ => Ok(false),
        }
    }
}

/// Shows the parser one byte at a time, and keeps each only when the next is asked for.
struct Feed<'a, R> {
    cursor: &'a mut Cursor<R>,
    shown: Option<u8>,
}

impl<R: Read> Read for Feed<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if let Some(byte) = self.shown.take() {
            self.cursor.keep(byte);
        }
        if !self.cursor.is_full() {
            self.shown = self.cursor.peek()?;
        }
        self.shown.as_slice().read(out)
    }
}

pub(super) fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}
