//! The user's lines: edited at a terminal, and read as they are from a pipe.

use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};

use anyhow::{Context, Result};
use decode_files::text_reader;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use crate::{input, signals};

const PROMPT_MARK: &str = "> ";

pub(super) enum Typed {
    Line(String),
    Interrupt,
    End,
}

/// Reads on another thread, so that the command sees signals and saves its drafts while it waits.
pub(super) struct Keyboard {
    /// A line is read only when it is asked for, as the editor takes over the terminal, and Ctrl-C with it.
    asks: Sender<()>,
    lines: Receiver<Result<Typed>>,
    is_reading: bool,
    #[cfg(unix)]
    terminal_mode: Option<nix::sys::termios::Termios>,
}

impl Keyboard {
    pub(super) fn new() -> Result<Self> {
        let (asks, asked) = mpsc::channel();
        let edits = io::stdin().is_terminal() && io::stdout().is_terminal();
        let mut read = if edits { edited_lines()? } else { plain_lines() };
        Ok(Self {
            asks,
            lines: input::read_ahead(move || asked.into_iter().map(move |()| read()), 0),
            is_reading: false,
            #[cfg(unix)]
            terminal_mode: nix::sys::termios::tcgetattr(io::stdin()).ok().filter(|_| edits),
        })
    }

    /// Waits a moment for the user.
    pub(super) fn poll(&mut self) -> Result<Option<Typed>> {
        if !std::mem::replace(&mut self.is_reading, true) {
            self.asks.send(())?;
        }
        match self.lines.recv_timeout(signals::POLL) {
            Err(RecvTimeoutError::Timeout) => Ok(signals::take_interrupt().then_some(Typed::Interrupt)),
            typed => {
                self.is_reading = false;
                typed?.context("cannot read standard input").map(Some)
            }
        }
    }
}

/// A signal can end the chat while the editor has the terminal.
#[cfg(unix)]
impl Drop for Keyboard {
    fn drop(&mut self) {
        use nix::sys::termios::{SetArg, tcsetattr};
        const END_BRACKETED_PASTE: &str = "\x1b[?2004l";
        if let Some(mode) = self.terminal_mode.as_ref().filter(|_| self.is_reading)
            && tcsetattr(io::stdin(), SetArg::TCSANOW, mode).is_ok()
        {
            let _ = writeln!(io::stdout(), "{END_BRACKETED_PASTE}");
        }
    }
}

type ReadLine = Box<dyn FnMut() -> Result<Typed> + Send>;

fn edited_lines() -> Result<ReadLine> {
    let mut editor = DefaultEditor::with_config(Config::builder().auto_add_history(true).build())?;
    Ok(Box::new(move || match editor.readline(PROMPT_MARK) {
        Err(ReadlineError::Interrupted) => Ok(Typed::Interrupt),
        Err(ReadlineError::Eof) => Ok(Typed::End),
        line => Ok(Typed::Line(line?)),
    }))
}

fn plain_lines() -> ReadLine {
    let mut lines = BufReader::new(text_reader(io::stdin())).lines();
    Box::new(move || {
        if io::stdin().is_terminal() {
            // There is nowhere left to report a failure to write here.
            let _ = write!(io::stderr(), "{PROMPT_MARK}");
        }
        Ok(lines.next().transpose()?.map_or(Typed::End, Typed::Line))
    })
}
