//! `decode chat`.

use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::sync::mpsc::{Receiver, RecvTimeoutError};

use anyhow::{Context, Result, bail};
use decode_engine::{Answer, Key, Request};
use decode_files::text_reader;
use serde_json::{Value, json};

use super::session::{Session, SharedArgs};
use crate::input::{self, Label};
use crate::output::{Output, Usage, note};
use crate::signals::{self, Interrupt};

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(after_help = "Each line is a turn. Ctrl-C ends the answer, and Ctrl-D ends the chat.")]
pub(crate) struct Args {
    #[command(flatten)]
    shared: SharedArgs,
}

struct Conversation {
    session: Session,
    /// The flags, without a prompt.
    settings: Request,
    messages: Vec<Value>,
}

pub(crate) fn run(args: &Args, output: &mut Output) -> Result<()> {
    let flags = &args.shared.flags;
    refuse_flags_without_meaning(&args.shared)?;
    let settings = flags.request()?.key("prompt", Value::Null);
    let messages = flags.value(Key::Messages).and_then(Value::as_array).cloned().unwrap_or_default();
    let first_turn = args.shared.prompt()?;
    // Bad settings are refused before the model is loaded, which takes a request with some prompt.
    settings.clone().messages(&[turn("user", "Hello")]).check()?;

    let session = Session::open(&args.shared, 1)?;
    if !session.engine.tokenizer().has_chat_template() {
        bail!("the model has no chat template; use an instruction-tuned model, or `decode generate`");
    }
    signals::catch(Interrupt::Answer)?;
    let mut conversation = Conversation { session, settings, messages };
    let outcome = conversation.hold(first_turn, output);
    conversation.session.close(output);
    signals::obey()?;
    outcome
}

fn refuse_flags_without_meaning(args: &SharedArgs) -> Result<()> {
    let unusable = [
        ("--prompt-ids", args.flags.value(Key::PromptIds).is_some()),
        ("--no-chat", args.no_chat || args.flags.value(Key::Chat) == Some(&json!(false))),
        ("--continue-final-message", args.flags.value(Key::ContinueFinalMessage) == Some(&json!(true))),
    ];
    for (flag, is_set) in unusable {
        if is_set {
            bail!(Usage(format!("{flag} does not apply to a chat; use `decode generate`")));
        }
    }
    Ok(())
}

impl Conversation {
    fn hold(&mut self, first_turn: Option<String>, output: &mut Output) -> Result<()> {
        if let Some(text) = first_turn {
            self.answer(&text, output)?;
        }
        let lines = input::read_ahead(|| BufReader::new(text_reader(io::stdin())).lines(), 0);
        while let Some(line) = self.next_line(&lines, output)? {
            let text = &line;
            if !text.trim().is_empty() {
                self.answer(text, output)?;
            }
        }
        Ok(())
    }

    /// Waits for the user. Returns `None` when the chat is over.
    fn next_line(&mut self, lines: &Receiver<io::Result<String>>, output: &mut Output) -> Result<Option<String>> {
        show_prompt_mark();
        while !signals::must_end() {
            if signals::take_interrupt() {
                note("\nPress Ctrl-D to end the chat");
                show_prompt_mark();
            }
            match lines.recv_timeout(signals::POLL) {
                Ok(line) => return line.context("cannot read standard input").map(Some),
                Err(RecvTimeoutError::Timeout) => self.session.save_if_due(output),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        Ok(None)
    }

    /// A turn that fails is left out of the chat, which goes on.
    fn answer(&mut self, text: &str, output: &mut Output) -> Result<()> {
        self.messages.push(turn("user", text));
        self.session.submit(Label::default(), Ok(self.settings.clone().messages(&self.messages)));
        if let Some(answer) = self.run_to_end(output)? {
            self.messages.push(turn("assistant", answer.text()));
        } else {
            self.messages.pop();
        }
        Ok(())
    }

    fn run_to_end(&mut self, output: &mut Output) -> Result<Option<Answer>> {
        loop {
            if signals::take_interrupt() || signals::must_end() {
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

fn show_prompt_mark() {
    if io::stdin().is_terminal() {
        // There is nowhere left to report a failure to write here.
        let _ = write!(io::stderr(), "> ");
    }
}
