//! An engine, the file that its drafts are saved in, and the printing of its answers.

use std::path::PathBuf;

use anyhow::Result;
use decode_engine::{Answer, Engine, Key, Request, RequestId};

use super::flags::RequestFlags;
use super::model::ModelFlags;
use super::ngrams::NgramFile;
use super::printer::{Form, Printer};
use crate::input::{self, Label};
use crate::output::{Output, note};

/// The arguments that `generate` and `chat` share.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(super) struct SharedArgs {
    /// The text to answer or continue
    #[arg(value_name = "PROMPT", conflicts_with_all = ["prompt", "prompt_file"])]
    text: Option<String>,
    /// Read the prompt from a file, or from standard input for -
    #[arg(short = 'f', long, value_name = "FILE", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
    /// Continue the text as it is, without the chat template
    #[arg(long, conflicts_with = "chat")]
    pub(super) no_chat: bool,
    /// Print each prompt to standard error, as the model sees it
    #[arg(long)]
    show_prompt: bool,
    /// Load drafts from this file, and add this run's text to it
    #[arg(long, value_name = "FILE")]
    ngram_cache: Option<PathBuf>,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    pub(super) flags: RequestFlags,
}

impl SharedArgs {
    pub(super) fn has_prompt(&self) -> bool {
        let has_flag = [Key::Prompt, Key::PromptIds, Key::Messages].iter().any(|&key| self.flags.value(key).is_some());
        self.text.is_some() || self.prompt_file.is_some() || has_flag
    }

    /// The text prompt, in whichever way it was given.
    pub(super) fn prompt(&self) -> Result<Option<String>> {
        match &self.prompt_file {
            Some(path) => Ok(Some(input::text(path)?.trim_matches('\n').to_owned())),
            None => Ok(self.text.as_deref().or_else(|| self.flags.value(Key::Prompt)?.as_str()).map(String::from)),
        }
    }

    /// The request that the flags make.
    pub(super) fn request(&self) -> Result<Request> {
        let request = self.flags.request()?.key("prompt", self.prompt()?);
        Ok(if self.no_chat { request.key("chat", false) } else { request })
    }
}

pub(super) struct Session {
    pub(super) engine: Engine,
    ngram_file: Option<NgramFile>,
    printer: Printer,
    shows_prompts: bool,
}

impl Session {
    pub(super) fn open(args: &SharedArgs, batch_size: usize, form: Form) -> Result<Self> {
        let mut engine = args.model.open()?.batch_size(batch_size);
        let mut ngram_file = None;
        if let Some(path) = &args.ngram_cache {
            let file = NgramFile::open(path, engine.tokenizer().fingerprint())?;
            engine = engine.draft_cache(file.cache.clone());
            ngram_file = Some(file);
        }
        Ok(Self { engine, ngram_file, printer: Printer::new(form), shows_prompts: args.show_prompt })
    }

    pub(super) fn saves_ngrams(&self) -> bool {
        self.ngram_file.is_some()
    }

    pub(super) fn has_room(&self) -> bool {
        self.engine.has_room() && self.printer.has_room()
    }

    /// Whether every answer has been printed.
    pub(super) fn is_idle(&self) -> bool {
        self.printer.is_empty()
    }

    /// Starts a request. If it is bad, its error is printed in its turn.
    pub(super) fn submit(&mut self, label: Label, request: Result<Request>) {
        let submitted = request.and_then(|request| self.start(request));
        self.printer.add(label, submitted);
    }

    fn start(&mut self, request: Request) -> Result<RequestId> {
        if self.shows_prompts {
            note(self.engine.render_prompt(&request)?);
        }
        Ok(self.engine.submit(request)?)
    }

    /// Runs one step, prints what is ready, and saves the drafts if that is due. Returns the last answer that it printed.
    pub(super) fn step(&mut self, output: &mut Output) -> Result<Option<Answer>> {
        let had_work = !self.engine.is_idle();
        for event in self.engine.step() {
            self.printer.record(event);
        }
        let answer = self.printer.print(&self.engine, output)?;
        if had_work && let Some(file) = &mut self.ngram_file {
            file.note_work();
        }
        self.save_if_due(output);
        Ok(answer)
    }

    pub(super) fn save_if_due(&mut self, output: &mut Output) {
        if let Some(file) = &mut self.ngram_file {
            file.save_if_due(output);
        }
    }

    /// Ends every request where it is. The next step prints their answers so far.
    pub(super) fn cancel_all(&mut self) {
        for id in self.printer.running() {
            if let Some(event) = self.engine.cancel(id) {
                self.printer.record(event);
            }
        }
    }

    /// Saves the drafts, with the text of any request that was cut short.
    pub(super) fn close(mut self, output: &mut Output) {
        self.cancel_all();
        if let Some(file) = &mut self.ngram_file {
            file.save(output);
        }
    }
}
