//! `decode chat`.

mod keyboard;
mod line;
mod save;

use anyhow::{Result, bail};
use decode_engine::{Answer, Key, Reply, Request};
use serde_json::{Value, json};

use self::keyboard::{Keyboard, Typed};
use self::line::{COMMANDS, Line};
use super::printer::Form;
use super::session::{Session, SharedArgs};
use crate::input::Label;
use crate::output::{Output, Usage, note};
use crate::signals::{self, Interrupt};

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(after_help = format!("Each line is a turn, and Ctrl-C ends the answer. {COMMANDS}."))]
pub(crate) struct Args {
    #[command(flatten)]
    shared: SharedArgs,
}

struct Conversation {
    session: Session,
    /// The flags, without a prompt.
    settings: Request,
    /// The turn that `--system` adds to each request.
    system: Option<Value>,
    messages: Vec<Value>,
    /// How many of them did not fit the context in the last turn.
    dropped: usize,
}

pub(crate) fn run(args: &Args, output: &mut Output) -> Result<()> {
    let flags = &args.shared.flags;
    refuse_flags_without_meaning(&args.shared)?;
    let defaults = Request::new().key(Key::Truncate, "oldest_turns").model_sampling();
    let settings = flags.request()?.key(Key::Prompt, Value::Null).with_defaults(&defaults);
    let messages = flags.value(Key::Messages).and_then(Value::as_array).cloned().unwrap_or_default();
    let system = flags.value(Key::System).and_then(Value::as_str).map(|text| turn("system", text));
    let first_turn = args.shared.prompt()?;
    // Bad settings are refused before the model is loaded, which takes a request with some prompt.
    settings.clone().messages(&[turn("user", "Hello")]).check()?;

    let session = Session::open(&args.shared, 1, Form::Message)?;
    if !session.engine.tokenizer().has_chat_template() {
        bail!("the model has no chat template; use an instruction-tuned model, or `decode generate`");
    }
    signals::catch(Interrupt::Answer)?;
    let mut conversation = Conversation { session, settings, system, messages, dropped: 0 };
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
        let mut keyboard = Keyboard::new()?;
        while let Some(line) = self.next_line(&mut keyboard, output)? {
            match Line::parse(&line) {
                Line::Blank => {}
                Line::Turn(text) => self.answer(text, output)?,
                Line::Clear => self.clear(),
                Line::Save(file) => self.save(file, output),
                Line::Exit => break,
                Line::Mistyped => note(COMMANDS),
            }
        }
        Ok(())
    }

    /// Waits for the user. Returns `None` when the chat is over.
    fn next_line(&mut self, keyboard: &mut Keyboard, output: &mut Output) -> Result<Option<String>> {
        while !signals::must_end() {
            match keyboard.poll()? {
                Some(Typed::Line(line)) => return Ok(Some(line)),
                Some(Typed::Interrupt) => note("Type /exit or press Ctrl-D to end the chat"),
                Some(Typed::End) => break,
                None => self.session.save_if_due(output),
            }
        }
        Ok(None)
    }

    /// The instructions that the chat began with stay.
    fn clear(&mut self) {
        self.messages.truncate(self.messages.iter().take_while(|message| is_instruction(message)).count());
        self.dropped = 0;
        note("The chat starts afresh");
    }

    fn save(&self, file: &str, output: &mut Output) {
        let messages: Vec<_> = self.system.iter().chain(&self.messages).cloned().collect();
        match save::save(file, &messages) {
            Ok(()) => note(format_args!("Saved {} messages to {file}", messages.len())),
            Err(error) => output.warning(format_args!("cannot save the chat to {file}: {error}")),
        }
    }

    /// A turn that fails is left out of the chat, which goes on.
    fn answer(&mut self, text: &str, output: &mut Output) -> Result<()> {
        self.messages.push(turn("user", text));
        self.session.submit(Label::default(), Ok(self.settings.clone().messages(&self.messages)));
        let Some(answer) = self.run_to_end(output)? else {
            self.messages.pop();
            return Ok(());
        };
        self.messages.extend(answer.message().map(Reply::to_json));
        if answer.dropped_messages > self.dropped {
            note(format_args!("The context is full, so the oldest {} messages were dropped", answer.dropped_messages));
        }
        self.dropped = answer.dropped_messages;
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

fn is_instruction(message: &Value) -> bool {
    matches!(message["role"].as_str(), Some("system" | "developer"))
}
