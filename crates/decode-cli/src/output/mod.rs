//! Results go to standard output, and all else to standard error.

mod json;
mod stream;

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::json;

use self::stream::Stream;
use crate::input::Label;

/// The status that clap also ends with when it refuses the arguments.
const USAGE_STATUS: u8 = 2;
const DIM: &str = "\x1b[2m";
const NOT_DIM: &str = "\x1b[0m";

/// An error in how the command was called, which ends it with status 2.
#[derive(Debug)]
pub(crate) struct Usage(pub(crate) String);

impl Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Writes answers, and remembers whether any request failed.
#[derive(Debug)]
pub(crate) struct Output {
    json: bool,
    failed: bool,
    /// Whether the reader of standard output has gone away, as `head` does. That is no failure.
    closed: bool,
}

impl Output {
    pub(crate) fn new(json: bool) -> Self {
        Self { json, failed: false, closed: false }
    }

    pub(crate) fn is_json(&self) -> bool {
        self.json
    }

    /// Writes `text` at once, with its control characters escaped.
    pub(crate) fn text(&mut self, text: &str) -> Result<()> {
        self.write(|stdout| stdout.write_all(printable(text).as_bytes()))
    }

    /// Writes text that is no part of the result: dimmed on a terminal, and otherwise to standard error.
    pub(crate) fn aside(&mut self, text: &str) -> Result<()> {
        let text = printable(text);
        if io::stdout().is_terminal() {
            return self.write(|stdout| write!(stdout, "{DIM}{text}{NOT_DIM}"));
        }
        remark(&text);
        Ok(())
    }

    /// Writes one line of JSON, as it is made.
    pub(crate) fn json(&mut self, value: &impl Serialize) -> Result<()> {
        self.write(|stdout| json::write_line(stdout, value))
    }

    /// Writes the JSON answer to a request: its label, then the fields of the object `answer`.
    pub(crate) fn answer(&mut self, label: &Label, answer: impl Serialize) -> Result<()> {
        self.json(&json::Labelled { id: label.id.as_deref(), category: label.category.as_deref(), answer })
    }

    /// Reports a problem that lets the command go on, and makes it end with status 1.
    pub(crate) fn warning(&mut self, message: impl Display) {
        self.failed = true;
        note(format_args!("warning: {message}"));
    }

    /// Reports a request that failed. The command goes on, and ends with status 1.
    pub(crate) fn failure(&mut self, label: &Label, error: &anyhow::Error) -> Result<()> {
        self.failed = true;
        let Some(line) = label.line else {
            // With no file of requests, a script may be reading only the exit status and standard error.
            let message = described(error);
            if self.json {
                self.answer(label, json!({"error": message}))?;
            }
            note(format_args!("error: {message}"));
            return Ok(());
        };
        let message = format!("line {line}: {}", described(error));
        if self.json {
            return self.answer(label, json!({"error": message, "line": line}));
        }
        note(format_args!("error: {message}"));
        Ok(())
    }

    pub(crate) fn exit_code(&self, outcome: Result<()>) -> ExitCode {
        match outcome {
            Err(error) if !self.closed => {
                note(format_args!("error: {error:#}"));
                if error.is::<Usage>() { ExitCode::from(USAGE_STATUS) } else { ExitCode::FAILURE }
            }
            _ if self.failed => ExitCode::FAILURE,
            _ => ExitCode::SUCCESS,
        }
    }

    fn write(&mut self, fill: impl FnOnce(&mut BufWriter<Stream<StdoutLock>>) -> io::Result<()>) -> Result<()> {
        let mut stdout = BufWriter::new(Stream(io::stdout().lock()));
        let written = fill(&mut stdout).and_then(|()| stdout.flush());
        if let Err(error) = &written {
            self.closed = error.kind() == io::ErrorKind::BrokenPipe;
        }
        written.context("cannot write to standard output")
    }
}

/// The error with its causes. Where the engine names an option, the command names its flag.
fn described(error: &anyhow::Error) -> String {
    error.downcast_ref().map_or_else(|| format!("{error:#}"), decode_engine::Error::with_flags)
}

/// Writes a line to standard error, with its control characters escaped.
pub(crate) fn note(message: impl Display) {
    remark(&format!("{}\n", printable(&message.to_string())));
}

fn remark(text: &str) {
    // There is nowhere left to report a failure to write here.
    let _ = Stream(io::stderr().lock()).write_all(text.as_bytes());
}

/// `text` with every control character but newline and tab spelled out, so that a terminal cannot act on it.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() && c != '\n' && c != '\t';
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut out = String::new();
    for c in text.chars() {
        if is_unsafe(c) { out.extend(c.escape_default()) } else { out.push(c) }
    }
    out.into()
}
