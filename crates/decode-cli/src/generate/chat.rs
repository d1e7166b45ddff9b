//! `decode chat`.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use anyhow::{Context, Result, bail};
use decode_engine::{Answer, Request};
use serde_json::{Value, json};

use super::session::{IDLE_POLL, Session, SharedArgs};
use super::signals::Signals;
use crate::input::Label;
use crate::output::{Output, Usage, note};

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(after_help = "Each line is a turn. Ctrl-C ends the answer, and Ctrl-D ends the chat.")]
pub(crate) struct Args {
    #[command(flatten)]
    shared: SharedArgs,
}

struct Conversation {
    session: Session,
    signals: Signals,
    /// The flags, without a prompt.
    settings: Request,
    messages: Vec<Value>,
}

pub(crate) fn run(args: &Args, output: &mut Output) -> Result<()> {
    let flags = &args.shared.flags;
    let unusable = [
        ("--prompt-ids", flags.prompt_ids.is_some()),
        ("--no-chat", args.shared.no_chat || flags.chat == Some(false)),
        ("--continue-final-message", flags.continue_final_message == Some(true)),
    ];
    if let Some((flag, _)) = unusable.iter().find(|&&(_, is_set)| is_set) {
        return Err(Usage(format!("{flag} does not apply to a chat; use `decode generate`")).into());
    }
    let settings = flags.request()?.key("prompt", Value::Null);
    let messages =
        flags.messages.clone().and_then(|messages| serde_json::from_value(messages).ok()).unwrap_or_default();
    let first_turn = args.shared.prompt()?;
    settings.clone().messages(&[turn("user", "Hello")]).check()?;

    let session = Session::open(&args.shared, 1)?;
    if !session.engine.tokenizer().has_chat_template() {
        bail!("the model has no chat template; use an instruction-tuned model, or `decode generate`");
    }
    let mut conversation = Conversation { session, signals: Signals::catch()?, settings, messages };
    let outcome = conversation.hold(first_turn, output);
    conversation.session.close(output);
    conversation.signals.take_interrupt();
    conversation.signals.obey()?;
    outcome
}

impl Conversation {
    fn hold(&mut self, first_turn: Option<String>, output: &mut Output) -> Result<()> {
        if let Some(text) = first_turn {
            self.answer(&text, output)?;
        }
        let lines = read_lines();
        while let Some(line) = self.next_line(&lines, output)? {
            let text = line.trim_start_matches('\u{FEFF}');
            if !text.trim().is_empty() {
                self.answer(text, output)?;
            }
        }
        Ok(())
    }

    /// Waits for the user. Returns `None` when the chat is over.
    fn next_line(&mut self, lines: &Receiver<io::Result<String>>, output: &mut Output) -> Result<Option<String>> {
        show_prompt_mark();
        while !self.signals.is_terminated() {
            if self.signals.take_interrupt() {
                note("\nPress Ctrl-D to end the chat");
                show_prompt_mark();
            }
            match lines.recv_timeout(IDLE_POLL) {
                Ok(line) => return line.context("cannot read standard input").map(Some),
                Err(RecvTimeoutError::Timeout) => _ = self.session.step(output)?,
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        Ok(None)
    }

    /// A turn that fails is left out of the chat, which goes on.
    fn answer(&mut self, text: &str, output: &mut Output) -> Result<()> {
        self.messages.push(turn("user", text));
        self.session.submit(Label::default(), Ok(self.settings.clone().messages(&self.messages)));
        match self.run_to_end(output)? {
            Some(answer) => self.messages.push(turn("assistant", answer.text())),
            None => _ = self.messages.pop(),
        }
        Ok(())
    }

    fn run_to_end(&mut self, output: &mut Output) -> Result<Option<Answer>> {
        loop {
            if self.signals.take_interrupt() || self.signals.is_terminated() {
                self.session.cancel_all();
            }
            let answer = self.session.step(output)?;
            if self.session.is_idle() {
                return Ok(answer);
            }
        }
    }
}

fn turn(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

/// Reads on another thread, so that signals are seen while the user is silent.
fn read_lines() -> Receiver<io::Result<String>> {
    let (sender, lines) = mpsc::sync_channel(0);
    std::thread::spawn(move || io::stdin().lines().all(|line| sender.send(line).is_ok()));
    lines
}

fn show_prompt_mark() {
    if io::stdin().is_terminal() {
        // There is nowhere left to report a failure to write here.
        let _ = write!(io::stderr(), "> ");
    }
}
