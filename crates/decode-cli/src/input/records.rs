//! Splits text into JSON objects: one per line, indented over several lines, or as the items of one array.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Result, anyhow, bail};
use decode_engine::json;
use serde_json::{Map, Value};

use super::item::{ItemScanner, Place};
use super::label::Label;

pub(crate) const MAX_RECORD_BYTES: usize = json::MAX_BYTES;

#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) label: Label,
    /// What should be one JSON object, or why there is no text.
    pub(crate) text: Result<String>,
}

/// All of a record's keys but `id` and `category`.
pub(crate) fn keys(text: Result<String>) -> Result<Map<String, Value>> {
    let mut keys = json::object(&text?, usize::MAX)?;
    keys.retain(|key, _| key != "id" && key != "category");
    Ok(keys)
}

/// The records of a stream, holding one at a time. A bad record does not affect those after it.
#[derive(Debug)]
pub(crate) struct Records<R> {
    reader: BufReader<R>,
    state: State,
    line: usize,
    /// Whether the last byte was a carriage return, after which a line feed starts no second line.
    after_return: bool,
    /// The record being read, cut off just past the limit.
    text: Vec<u8>,
    /// Why the record is not whole, if it is an item of the array that was never closed.
    unclosed: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    /// Before the first record, where a `[` opens an array of them.
    Start,
    Lines,
    Array,
    /// In a line that was refused for its length.
    LongLine,
    Ended,
}

impl<R: Read> Iterator for Records<R> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let (line, text) = match self.read() {
            Ok(Some(line)) => (line, self.take_text()),
            Ok(None) => return None,
            Err(error) => {
                self.state = State::Ended;
                (self.line, Err(anyhow!("cannot read on: {error}")))
            }
        };
        Some(Record { label: Label::new(line, text.as_deref().unwrap_or_default()), text })
    }
}

impl<R: Read> Records<R> {
    pub(crate) fn new(reader: R) -> Self {
        let reader = BufReader::new(reader);
        Self { reader, state: State::Start, line: 1, after_return: false, text: Vec::new(), unclosed: None }
    }

    fn take_text(&mut self) -> Result<String> {
        if let Some(problem) = self.unclosed.take() {
            bail!("invalid JSON: {problem}");
        }
        if self.text.len() > MAX_RECORD_BYTES {
            bail!("the request is over the limit of {} MiB", MAX_RECORD_BYTES >> 20);
        }
        Ok(utf8(without_mark(&self.text))?.trim_start().to_owned())
    }

    /// Fills `self.text` with the next record and returns the line that it starts on.
    fn read(&mut self) -> io::Result<Option<usize>> {
        while self.state != State::Ended {
            if self.state == State::LongLine {
                self.skip(|byte| !is_line_end(byte))?;
                self.state = State::Lines;
            }
            let in_array = self.state == State::Array;
            let first = self.skip(|byte| byte.is_ascii_whitespace() || (in_array && byte == b','))?;
            let line = self.line;
            self.text.clear();
            match (self.state, first) {
                (State::Array, None) => return Err(io::Error::other("the array has no closing bracket")),
                (_, None) => self.state = State::Ended,
                (State::Array, Some(b']')) => {
                    self.consume(b']');
                    self.state = State::Lines;
                }
                (State::Array, _) => self.read_item()?,
                (State::Start, Some(b'[')) => self.open_array()?,
                _ => self.read_lines()?,
            }
            if !without_mark(&self.text).trim_ascii().is_empty() {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    /// Enters an array of objects. Any other list is just a first line that is bad.
    fn open_array(&mut self) -> io::Result<()> {
        self.consume(b'[');
        self.state = State::Lines;
        match self.skip(|byte| byte.is_ascii_whitespace())? {
            Some(b'{') => self.state = State::Array,
            Some(b']') => {
                self.consume(b']');
                if self.skip(|byte| byte.is_ascii_whitespace())?.is_some() {
                    self.text.extend(b"[]");
                }
            }
            _ => {
                self.text.push(b'[');
                self.read_line()?;
            }
        }
        Ok(())
    }

    /// Reads an item of the array. One that is never closed ends where the next begins.
    fn read_item(&mut self) -> io::Result<()> {
        let mut scanner = ItemScanner::default();
        while let Some(byte) = self.peek()? {
            match scanner.place(byte) {
                Place::Inside => self.keep(byte),
                Place::Last => {
                    self.keep(byte);
                    return Ok(());
                }
                Place::Outside if scanner.is_open() => {
                    self.unclosed = Some(format!(
                        "this object needs a closing brace before the `{}` on line {}",
                        byte as char, self.line
                    ));
                    return Ok(());
                }
                Place::Outside => return Ok(()),
            }
        }
        if scanner.is_open() {
            self.unclosed = Some(format!(
                "this item is never closed, so nothing from here to the end, on line {}, was run",
                self.line
            ));
            self.state = State::Ended;
        }
        Ok(())
    }

    /// Reads a line and, if that is a lone brace as pretty-printers write it, the rest of its object.
    fn read_lines(&mut self) -> io::Result<()> {
        self.state = State::Lines;
        self.read_line()?;
        let mut open = self.text.trim_ascii() == b"{";
        while open && self.state == State::Lines {
            // A line that starts in any other way is the next record, and this one was cut short.
            let Some(first @ (b' ' | b'\t' | b'"' | b'}')) = self.skip(is_line_end)? else { break };
            open = first != b'}';
            self.text.push(b'\n');
            self.read_line()?;
        }
        Ok(())
    }

    fn read_line(&mut self) -> io::Result<()> {
        loop {
            let buffered = self.reader.fill_buf()?;
            let len = buffered.iter().position(|&byte| is_line_end(byte)).unwrap_or(buffered.len());
            if len == 0 {
                return Ok(());
            }
            self.text.extend_from_slice(&buffered[..len]);
            self.reader.consume(len);
            self.after_return = false;
            if self.text.len() > MAX_RECORD_BYTES {
                self.state = State::LongLine;
                return Ok(());
            }
        }
    }

    /// Passes over bytes while they are `unwanted`, and returns the one that is not.
    fn skip(&mut self, unwanted: impl Fn(u8) -> bool) -> io::Result<Option<u8>> {
        loop {
            match self.peek()? {
                Some(byte) if unwanted(byte) => self.consume(byte),
                next => return Ok(next),
            }
        }
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.reader.fill_buf()?.first().copied())
    }

    fn keep(&mut self, byte: u8) {
        if self.text.len() <= MAX_RECORD_BYTES {
            self.text.push(byte);
        }
        self.consume(byte);
    }

    fn consume(&mut self, byte: u8) {
        if byte == b'\r' || (byte == b'\n' && !self.after_return) {
            self.line += 1;
        }
        self.after_return = byte == b'\r';
        self.reader.consume(1);
    }
}

fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

/// Joining files leaves their byte-order marks at the starts of lines.
fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(text)
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str> {
    const FIX: &str = "save it as UTF-8, or as UTF-16 with a byte-order mark";
    match std::str::from_utf8(bytes) {
        Ok(text) if text.contains('\0') => bail!("it holds NUL bytes; {FIX}"),
        Ok(text) => Ok(text),
        Err(error) => bail!("byte {} is not UTF-8; {FIX}", error.valid_up_to() + 1),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_item_that_is_not_closed_costs_only_itself() {
        let broken = [
            (r#"{"a": 1,"#, "before the `{` on line 3"),
            (r#"{"a": 1"#, "before the `{` on line 3"),
            (r#"{"a": {"b": 1},"#, "before the `{` on line 3"),
            (r#"{"a": "b},"#, "before the `{` on line 3"),
            (r#"{"a": ["b"},"#, "invalid JSON"),
            (r#"{"a": [{"b": 1]},"#, "invalid JSON"),
        ];
        for (item, cause) in broken {
            let file = format!("[\n{item}\n{{\"id\": 2}},\n{{\"id\": 3\n]");
            let read: Vec<_> =
                Records::new(file.as_bytes()).map(|record| (record.label.line, keys(record.text))).collect();
            let [(Some(2), Err(first)), (Some(3), Ok(_)), (Some(4), Err(last))] = &read[..] else { panic!("{read:?}") };
            assert!(first.to_string().contains(cause) && last.to_string().contains("`]` on line 5"), "{read:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_layout_gives_the_same_records(texts in vec("[\\[\\]{},\"\\\\ \n\ré]{0,8}", 0..4)) {
            let objects: Vec<_> = texts.iter().map(|text| json!({text: [text, {"a": text}]})).collect();
            let lines: String = objects.iter().map(|object| format!("{object}\n")).collect();
            let indented: String = objects.iter().map(|object| format!("{object:#}\r\n")).collect();
            for file in [lines, indented, json!(objects).to_string(), format!("{:#}", json!(objects))] {
                let read: Vec<Value> = Records::new(file.as_bytes()).map(|record| keys(record.text).unwrap().into()).collect();
                prop_assert_eq!(&read, &objects);
            }
        }

        #[test]
        fn any_bytes_give_records_in_order(bytes in vec(prop::sample::select(&b"[]{},:\"\\ \n\r1a\0\xFF"[..]), 0..40)) {
            let lines: Vec<_> = Records::new(&bytes[..]).take(99).map(|record| record.label.line).collect();
            prop_assert!(lines.len() <= bytes.len() && lines.is_sorted());
        }
    }
}
