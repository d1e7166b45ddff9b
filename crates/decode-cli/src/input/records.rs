//! Splits text into JSON objects: one per line, indented over several lines, or as the items of one array.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Result, anyhow, bail};
use serde::de::{Deserializer, Error as _, MapAccess, Visitor};
use serde_json::{Map, Value};

pub(crate) const MAX_RECORD_BYTES: usize = 16 << 20;

/// What an answer repeats of its request.
#[derive(Clone, Debug, Default)]
pub(crate) struct Label {
    /// Where the request starts, if it came from a file.
    pub(crate) line: Option<usize>,
    pub(crate) id: Value,
    pub(crate) category: Option<Value>,
}

#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) label: Label,
    /// All its keys but `id` and `category`, or why it is not an object.
    pub(crate) keys: Result<Map<String, Value>>,
}

/// The records of a stream, holding one at a time. A bad record does not affect those after it.
#[derive(Debug)]
pub(crate) struct Records<R> {
    reader: BufReader<R>,
    state: State,
    line: usize,
    after_return: bool,
    /// The record being read, cut off just past the limit.
    text: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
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
        let (line, mut keys) = match self.read() {
            Ok(line) => (line?, parse(&self.text)),
            Err(error) => {
                self.state = State::Ended;
                (self.line, Err(anyhow!("cannot read on: {error}")))
            }
        };
        let mut take = |key| keys.as_mut().ok().and_then(|keys| keys.shift_remove(key));
        let label = Label { line: Some(line), id: take("id").unwrap_or_default(), category: take("category") };
        Some(Record { label, keys })
    }
}

impl<R: Read> Records<R> {
    pub(crate) fn new(reader: R) -> Self {
        Self { reader: BufReader::new(reader), state: State::Start, line: 1, after_return: false, text: Vec::new() }
    }

    /// Fills `self.text` with the next record and returns the line that it starts on.
    fn read(&mut self) -> io::Result<Option<usize>> {
        while self.state != State::Ended {
            if self.state == State::LongLine {
                self.skip(|byte| !is_line_end(byte))?;
                self.state = State::Lines;
            }
            let in_array = self.state == State::Array;
            let first = self.skip(|byte| byte.is_ascii_whitespace() || in_array && byte == b',')?;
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

    /// Reads up to the comma or bracket that ends an item of the array.
    fn read_item(&mut self) -> io::Result<()> {
        let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
        while let Some(byte) = self.peek()? {
            match byte {
                _ if escaped => escaped = false,
                b'\\' if in_string => escaped = true,
                b'"' => in_string = !in_string,
                _ if in_string => in_string = !is_line_end(byte),
                b',' | b']' if depth == 0 => break,
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            self.keep(byte);
        }
        Ok(())
    }

    /// Reads a line and, if that is a lone brace as pretty-printers write it, the rest of its object.
    fn read_lines(&mut self) -> io::Result<()> {
        self.state = State::Lines;
        self.read_line()?;
        let mut open = self.text.trim_ascii() == b"{";
        while open && self.state == State::Lines {
            let Some(first @ (b' ' | b'\t' | b'"' | b'}')) = self.skip(is_line_end)? else { break };
            open = first != b'}';
            self.text.push(b'\n');
            self.read_line()?;
        }
        Ok(())
    }

    fn read_line(&mut self) -> io::Result<()> {
        while let Some(byte) = self.peek()?.filter(|&byte| !is_line_end(byte)) {
            self.keep(byte);
            if self.text.len() > MAX_RECORD_BYTES {
                self.state = State::LongLine;
                break;
            }
        }
        Ok(())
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
        self.line += usize::from(byte == b'\r' || byte == b'\n' && !self.after_return);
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

fn parse(text: &[u8]) -> Result<Map<String, Value>> {
    if text.len() > MAX_RECORD_BYTES {
        bail!("the request is over the limit of {} MiB", MAX_RECORD_BYTES >> 20);
    }
    let text = utf8(without_mark(text))?.trim_start();
    if !text.starts_with('{') {
        bail!("expected a JSON object, found {:?}", text.chars().take(40).collect::<String>());
    }
    let mut json = serde_json::Deserializer::from_str(text);
    json.deserialize_map(UniqueKeys).and_then(|keys| json.end().map(|()| keys)).map_err(|error| {
        // The position counts from the record's start, so its "line 1" would mislead.
        let cause = error.to_string().replace(" at line 1 column", " at column").replace(" at line", " at its line");
        anyhow!("invalid JSON: {}", cause.replace("recursion limit exceeded", "nested past the limit of 128 levels"))
    })
}

/// Reads an object, refusing a repeated key, since one of its values would be ignored.
struct UniqueKeys;

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Map<String, Value>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut keys = Map::new();
        while let Some((key, value)) = entries.next_entry::<String, Value>()? {
            if keys.contains_key(&key) {
                return Err(A::Error::custom(format_args!("the key {key:?} is given twice")));
            }
            keys.insert(key, value);
        }
        Ok(keys)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_layout_gives_the_same_records(texts in vec("[\\[\\]{},\"\\\\ \n\ré]{0,8}", 0..4)) {
            let objects: Vec<_> = texts.iter().map(|text| json!({text: [text, {"a": text}]})).collect();
            let lines: String = objects.iter().map(|object| format!("{object}\n")).collect();
            let indented: String = objects.iter().map(|object| format!("{object:#}\r\n")).collect();
            for file in [lines, indented, json!(objects).to_string(), format!("{:#}", json!(objects))] {
                let read: Vec<Value> = Records::new(file.as_bytes()).map(|record| record.keys.unwrap().into()).collect();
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
