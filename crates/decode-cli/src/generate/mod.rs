//! `decode generate` and `decode chat`, which parse requests for an engine and print its answers.

pub(crate) mod chat;
mod flags;
mod model;
mod ngrams;
mod printer;
mod session;
mod text;
mod values;

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, TryRecvError};

use anyhow::{Result, bail};
use decode_engine::Request;

pub(crate) use self::flags::RequestFlags;
pub(crate) use self::model::ModelFlags;
pub(crate) use self::ngrams::NgramFile;
use self::printer::Form;
use self::session::{Session, SharedArgs};
use crate::input::{self, Label, Record};
use crate::output::{Output, Usage};
use crate::signals::{self, Interrupt};

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(after_help = "Every option from Prompt on is also a request key, with _ for -. The key wins.")]
pub(crate) struct Args {
    /// Read requests as JSON Lines from a file, or from standard input for -
    #[arg(long, value_name = "FILE", conflicts_with_all = ["text", "prompt_file"])]
    input: Option<PathBuf>,
    /// Run this many requests of the file together
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    batch: u16,
    #[command(flatten)]
    shared: SharedArgs,
}

pub(crate) fn run(args: &Args, output: &mut Output) -> Result<()> {
    let flags = args.shared.request()?;
    let mut records = None;
    if let Some(path) = &args.input {
        let file = input::requests(path)?;
        records = Some(input::read_ahead(|| file, args.batch.into()));
    } else {
        if !args.shared.has_prompt() {
            bail!(Usage("there is no prompt; give one in quotes, or requests with --input FILE".into()));
        }
        // No model is loaded for a lone request that is bad.
        if let Err(error) = flags.check() {
            return output.failure(&Label::default(), &error.into());
        }
    }
    let mut session = Session::open(&args.shared, args.batch.into(), Form::Text)?;
    // With nothing to save, a signal may as well end the process at once.
    if session.saves_ngrams() {
        signals::catch(Interrupt::Command)?;
    }
    if records.is_none() {
        session.submit(Label::default(), Ok(flags.clone()));
    }
    let outcome = answer_all(&mut session, records, &flags, output);
    session.close(output);
    signals::obey()?;
    outcome
}

fn answer_all(
    session: &mut Session,
    mut records: Option<Receiver<Record>>,
    flags: &Request,
    output: &mut Output,
) -> Result<()> {
    while records.is_some() || !session.is_idle() {
        if signals::must_end() {
            session.cancel_all();
            session.step(output)?;
            break;
        }
        while let Some(receiver) = &records
            && session.has_room()
        {
            match receive(receiver, session.is_idle()) {
                Ok(Record { label, text }) => {
                    let request = text.and_then(|text| Ok(Request::from_json(&text)?.with_defaults(flags)));
                    session.submit(label, request);
                }
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => records = None,
            }
        }
        session.step(output)?;
    }
    Ok(())
}

/// The next record. It is waited for only while there is nothing else to do.
fn receive(receiver: &Receiver<Record>, is_idle: bool) -> Result<Record, TryRecvError> {
    if !is_idle {
        return receiver.try_recv();
    }
    receiver.recv_timeout(signals::POLL).map_err(|error| match error {
        RecvTimeoutError::Timeout => TryRecvError::Empty,
        RecvTimeoutError::Disconnected => TryRecvError::Disconnected,
    })
}
