//! Prints answers in the order in which their requests came.

use std::collections::VecDeque;

use anyhow::Result;
use decode_engine::{Answer, Engine, Event, Part, Reply, RequestId, Sequence};
use indicatif::{ProgressBar, ProgressStyle};

use super::text::Shown;
use crate::input::Label;
use crate::output::{Output, printable};

/// The most answers that may wait behind a slow request, and their bytes, so that memory stays level.
const MAX_WAITING: usize = 1024;
const MAX_WAITING_BYTES: usize = 64 << 20;

/// What is shown of a sequence, unless JSON is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// All that the model wrote.
    Text,
    /// Its reasoning, content and calls, without their markers.
    Message,
}

pub(super) struct Printer {
    form: Form,
    entries: VecDeque<Entry>,
    waiting_bytes: usize,
    /// Of the first entry.
    shown: Shown,
    spinner: Option<ProgressBar>,
}

struct Entry {
    label: Label,
    state: State,
}

enum State {
    Running { id: RequestId, reply: Reply },
    Ended(Box<Result<Answer>>),
}

impl Printer {
    pub(super) fn new(form: Form) -> Self {
        Self { form, entries: VecDeque::new(), waiting_bytes: 0, shown: Shown::default(), spinner: None }
    }

    /// Whether every request has been printed to its end.
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn has_room(&self) -> bool {
        self.entries.len() < MAX_WAITING && self.waiting_bytes < MAX_WAITING_BYTES
    }

    pub(super) fn running(&self) -> Vec<RequestId> {
        let id = |entry: &Entry| match entry.state {
            State::Running { id, .. } => Some(id),
            State::Ended(_) => None,
        };
        self.entries.iter().filter_map(id).collect()
    }

    pub(super) fn add(&mut self, label: Label, submitted: Result<RequestId>) {
        let state = match submitted {
            Ok(id) => State::Running { id, reply: Reply::default() },
            Err(error) => State::Ended(Box::new(Err(error))),
        };
        self.entries.push_back(Entry { label, state });
    }

    /// Adds an event to the entry of its request.
    pub(super) fn record(&mut self, event: Event) {
        for entry in &mut self.entries {
            if let State::Running { id, reply } = &mut entry.state
                && *id == event.id()
            {
                match (self.form, event.deltas().iter().find(|delta| delta.index == 0)) {
                    (Form::Message, Some(first)) => first.parts.iter().for_each(|part| reply.add(part)),
                    _ => reply.content.push_str(event.text()),
                }
                if let Some(outcome) = event.into_outcome() {
                    self.waiting_bytes += outcome.as_ref().map_or(0, bytes_of);
                    entry.state = State::Ended(Box::new(outcome.map_err(Into::into)));
                }
                return;
            }
        }
    }

    /// Prints all that is ready, and returns the last answer among it.
    pub(super) fn print(&mut self, engine: &Engine, output: &mut Output) -> Result<Option<Answer>> {
        let mut last = None;
        while let Some(Entry { label, state }) = self.entries.pop_front() {
            match state {
                State::Ended(outcome) => {
                    self.waiting_bytes -= Result::as_ref(&outcome).map_or(0, bytes_of);
                    self.print_ended(&label, &outcome, output)?;
                    last = outcome.ok();
                }
                State::Running { .. } => {
                    self.entries.push_front(Entry { label, state });
                    break;
                }
            }
        }
        if !output.is_json() {
            self.show_first(engine, output)?;
        }
        Ok(last)
    }

    fn print_ended(&mut self, label: &Label, outcome: &Result<Answer>, output: &mut Output) -> Result<()> {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
        let shown = std::mem::take(&mut self.shown);
        match outcome {
            Ok(answer) if output.is_json() => output.answer(label, answer.results()),
            Ok(answer) if self.form == Form::Message => shown.finish(answer, &answer.messages, output),
            Ok(answer) => shown.finish(answer, &answer.sequences.iter().map(as_content).collect::<Vec<_>>(), output),
            Err(error) => {
                shown.break_off(output)?;
                output.failure(label, error)
            }
        }
    }

    /// Streams the first request's text, or shows how its search is going.
    fn show_first(&mut self, engine: &Engine, output: &mut Output) -> Result<()> {
        let Some(Entry { state: State::Running { id, reply }, .. }) = self.entries.front() else { return Ok(()) };
        if !self.shown.extend(reply, output)?
            && let Some(leader) = engine.leader(*id)
        {
            let style = ProgressStyle::with_template("{spinner} {wide_msg}")?;
            let spinner = self.spinner.get_or_insert_with(|| ProgressBar::new_spinner().with_style(style));
            let text = printable(&leader.text).replace(['\n', '\t'], " ");
            spinner.set_message(format!("step {}: {text}", leader.tokens.len()));
            spinner.tick();
        }
        Ok(())
    }
}

fn as_content(sequence: &Sequence) -> Reply {
    Reply::from_iter([&Part::Content(sequence.text.clone())])
}

/// The memory of an answer's lists, near enough.
fn bytes_of(answer: &Answer) -> usize {
    let of_pairs =
        |lists: &[Vec<_>]| size_of_val(lists) + lists.iter().map(|pairs| size_of_val(&pairs[..])).sum::<usize>();
    let of_sequence = |sequence: &Sequence| {
        size_of_val(sequence)
            + 2 * sequence.text.len()
            + 2 * size_of_val(&sequence.tokens[..])
            + of_pairs(&sequence.top_logprobs)
    };
    let of_prompt = answer.prompt_logprobs.as_deref().map_or(0, size_of_val) + of_pairs(&answer.prompt_top_logprobs);
    answer.sequences.iter().map(of_sequence).sum::<usize>() + of_prompt
}
