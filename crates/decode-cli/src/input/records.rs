//! Splits text into JSON objects: one per line, indented over several lines, or as the items of one array.

use std::io::{self, Read};

use anyhow::{Result, anyhow, bail};
use decode_engine::json;
use serde_json::{Map, Value};

use super::cursor::{Cursor, is_line_end};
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

/// The records of a stream, holding one at a time. A bad record does not affect one that starts on a later line.
#[derive(Debug)]
pub(crate) struct Records<R> {
    cursor: Cursor<R>,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    /// Before the first record, where a `[` opens an array of them.
    Start,
    Lines,
    Array,
    Ended,
}

impl<R: Read> Iterator for Records<R> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let (line, text) = self.read().unwrap_or_else(|error| {
            self.state = State::Ended;
            Some((self.cursor.line, Err(anyhow!("cannot read on: {error}"))))
        })?;
        Some(Record { label: Label::new(line, text.as_deref().unwrap_or_default()), text })
    }
}

impl<R: Read> Records<R> {
    pub(crate) fn new(reader: R) -> Self {
        Self { cursor: Cursor::new(reader), state: State::Start }
    }

    /// The line that the next record starts on, and its text.
    fn read(&mut self) -> io::Result<Option<(usize, Result<String>)>> {
        while self.state != State::Ended {
            if self.cursor.is_full() && self.state == State::Lines && !self.cursor.in_margin {
                // The line was refused without waiting for its end.
                self.cursor.skip_while(|byte| !is_line_end(byte))?;
            }
            self.cursor.text.clear();
            let in_array = self.state == State::Array;
            let first = self.cursor.skip_while(|byte| byte.is_ascii_whitespace() || (in_array && byte == b','))?;
            let (line, column) = (self.cursor.line, self.cursor.column);
            let mut is_valid = true;
            match (self.state, first) {
                (State::Array, None) => return Err(io::Error::other("the array has no closing bracket")),
                (_, None) => self.state = State::Ended,
                (State::Array, Some(b']')) => {
                    self.cursor.skip(b']');
                    self.state = State::Lines;
                }
                (State::Array, _) => is_valid = self.cursor.keep_value(b"")?,
                (State::Start, Some(b'[')) => self.open_array()?,
                _ => is_valid = self.read_lines()?,
            }
            let text = if is_valid { self.text() } else { Err(self.pass_broken(column)?) };
            if !text.as_ref().is_ok_and(String::is_empty) {
                return Ok(Some((line, text)));
            }
        }
        Ok(None)
    }

    fn text(&self) -> Result<String> {
        if self.cursor.is_full() {
            bail!("the request is over the limit of {} MiB", MAX_RECORD_BYTES >> 20);
        }
        // Files that were joined have a byte-order mark before the first record of each.
        Ok(utf8(&self.cursor.text)?.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{FEFF}').to_owned())
    }

    /// Enters an array of objects. Any other list is just a first line that is bad.
    fn open_array(&mut self) -> io::Result<()> {
        self.cursor.skip(b'[');
        self.state = State::Lines;
        match self.cursor.skip_while(|byte| byte.is_ascii_whitespace())? {
            Some(b'{') => self.state = State::Array,
            Some(b']') => {
                self.cursor.skip(b']');
                if self.cursor.skip_while(|byte| byte.is_ascii_whitespace())?.is_some() {
                    self.cursor.text.extend(b"[]");
                }
            }
            _ => {
                self.cursor.text.push(b'[');
                self.cursor.keep_line()?;
            }
        }
        Ok(())
    }

    /// Reads a line and, if that is a lone brace as pretty-printers write it, the rest of its object. Any other line stands
    /// alone, so that one which is cut off is answered without waiting for the next.
    fn read_lines(&mut self) -> io::Result<bool> {
        self.state = State::Lines;
        self.cursor.keep_line()?;
        let is_lone_brace =
            self.cursor.text.trim_ascii_end().ends_with(b"{") && self.text().is_ok_and(|line| line.trim_end() == "{");
        if is_lone_brace { self.cursor.keep_value(b"{") } else { Ok(true) }
    }

    /// Goes on to the next line that opens or closes an object no deeper than the broken one, and says what was wrong.
    fn pass_broken(&mut self, column: usize) -> io::Result<anyhow::Error> {
        let is_over_limit = self.cursor.is_full();
        let loss = loop {
            let is_outermost = self.cursor.in_margin && self.cursor.column <= column;
            match self.cursor.peek()? {
                None => {
                    self.state = State::Ended;
                    break "; nothing from here to the end was run".to_owned();
                }
                Some(b'{') if is_outermost => {
                    break format!("; nothing from here to line {} was run", self.cursor.line);
                }
                Some(b'}') if is_outermost => {
                    self.cursor.keep(b'}');
                    break String::new();
                }
                Some(byte) => self.cursor.keep(byte),
            }
        };
        if !is_over_limit {
            self.cursor.text.truncate(MAX_RECORD_BYTES);
        }
        let cause = keys(self.text()).err().unwrap_or_else(|| anyhow!("invalid JSON"));
        Ok(anyhow!("{cause}{loss}"))
    }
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

    /// Each record's line, and its error or nothing.
    fn outcomes(file: &str) -> Vec<(usize, String)> {
        let error = |text| keys(text).err().map(|error| error.to_string()).unwrap_or_default();
        Records::new(file.as_bytes()).map(|record| (record.label.line.unwrap(), error(record.text))).collect()
    }

    #[test]
    fn a_broken_item_costs_no_item_on_a_later_line() {
        for item in [r#"{"a": 1,"#, r#"{"a": 1"#, r#"{"a": {"b": 1},"#, r#"{"a": "b},"#, r#"{"a": ["b"},"#, "{'a': 1},"]
        {
            let read = outcomes(&format!("[\n{item}\n{{\"id\": 2}},\n{{\"id\": 3\n]"));
            let [(2, first), (3, second), (4, last)] = &read[..] else { panic!("{read:?}") };
            assert!(first.starts_with("invalid JSON") && first.ends_with("to line 3 was run"), "{read:?}");
            assert!(second.is_empty() && last.ends_with("to the end was run"), "{read:?}");
        }
    }

    #[test]
    fn an_object_inside_a_broken_one_is_no_record() {
        let objects = [json!({"a": "NaN", "b": [{"c": 1}]}), json!({})];
        for file in [format!("{:#}", json!(objects)), format!("{:#}\n{:#}", objects[0], objects[1])] {
            let read = outcomes(&file.replace("\"NaN\"", "NaN"));
            assert!(
                matches!(&read[..], [(_, first), (_, last)] if first.contains("no NaN") && last.is_empty()),
                "{read:?}"
            );
        }
    }

    #[test]
    fn an_item_that_is_no_object_costs_only_itself() {
        let read = outcomes(r#"[{}, 12,null, "a", [{}], {}, 3]"#);
        let refused: Vec<_> = read.iter().map(|(_, error)| error.starts_with("expected a JSON object")).collect();
        assert_eq!(refused, [false, true, true, true, true, false, true], "{read:?}");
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
