//! Prints answers in the order in which their requests came.

use std::collections::VecDeque;
use std::fmt::Write;

use anyhow::Result;
use decode_engine::{Answer, Engine, Event, RequestId, Sequence};
use indicatif::{ProgressBar, ProgressStyle};

use crate::input::Label;
use crate::output::{Output, note, printable};

/// The most answers that may wait behind a slow request, and their bytes, so that memory stays level.
const MAX_WAITING: usize = 1024;
const MAX_WAITING_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Printer {
    entries: VecDeque<Entry>,
    waiting_bytes: usize,
    /// Bytes of the first entry's text that are written.
    shown: usize,
    spinner: Option<ProgressBar>,
}

struct Entry {
    label: Label,
    state: State,
}

enum State {
    Running { id: RequestId, text: String },
    Ended(Box<Result<Answer>>),
}

impl Printer {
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
            Ok(id) => State::Running { id, text: String::new() },
            Err(error) => State::Ended(Box::new(Err(error))),
        };
        self.entries.push_back(Entry { label, state });
    }

    /// Adds an event to the entry of its request.
    pub(super) fn record(&mut self, event: Event) {
        for entry in &mut self.entries {
            if let State::Running { id, text } = &mut entry.state
                && *id == event.id()
            {
                text.push_str(event.text());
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
            Ok(answer) => print_text(answer, shown, output),
            Err(error) => {
                if shown > 0 {
                    output.text("\n")?;
                }
                output.failure(label, error)
            }
        }
    }

    /// Streams the first request's text, or shows how its search is going.
    fn show_first(&mut self, engine: &Engine, output: &mut Output) -> Result<()> {
        let Some(Entry { state: State::Running { id, text }, .. }) = self.entries.front() else { return Ok(()) };
        if text.len() > self.shown {
            output.text(&text[self.shown..])?;
            self.shown = text.len();
        } else if let Some(leader) = engine.leader(*id) {
            let style = ProgressStyle::with_template("{spinner} {wide_msg}")?;
            let spinner = self.spinner.get_or_insert_with(|| ProgressBar::new_spinner().with_style(style));
            let text = printable(&leader.text).replace(['\n', '\t'], " ");
            spinner.set_message(format!("step {}: {text}", leader.tokens.len()));
            spinner.tick();
        }
        Ok(())
    }
}

/// The memory of an answer's lists, near enough.
fn bytes_of(answer: &Answer) -> usize {
    let of_sequence = |sequence: &Sequence| {
        let listed: usize =
            sequence.top_logprobs.iter().map(|pairs| size_of_val(pairs) + size_of_val(&pairs[..])).sum();
        size_of_val(sequence) + sequence.text.len() + 2 * size_of_val(&sequence.tokens[..]) + listed
    };
    answer.sequences.iter().map(of_sequence).sum::<usize>() + answer.prompt_logprobs.as_deref().map_or(0, size_of_val)
}

/// Writes the sequences, but for the `shown` bytes of the first, and then the statistics.
fn print_text(answer: &Answer, shown: usize, output: &mut Output) -> Result<()> {
    for (rank, sequence) in (1..).zip(&answer.sequences) {
        if answer.is_ranked {
            output.text(&format!("{rank}. [{:.4}] {}\n", sequence.score, sequence.text))?;
        } else {
            let unshown = if rank == 1 { &sequence.text[shown..] } else { &sequence.text };
            output.text(&format!("{unshown}\n"))?;
        }
    }
    if let Some(keywords) = &answer.ignored_keywords
        && !keywords.is_empty()
    {
        note(format_args!("These keywords of the schema were not enforced: {}", keywords.join(", ")));
    }
    let has_top_logprobs = answer.sequences.iter().any(|sequence| !sequence.top_logprobs.is_empty());
    if has_top_logprobs || answer.prompt_logprobs.is_some() {
        note("Add --json to see the log-probabilities");
    }
    note(summary(answer)?);
    Ok(())
}

fn summary(answer: &Answer) -> Result<String> {
    let stats = &answer.stats;
    let mut line = format!("[{} prompt tokens in {:.2} s", stats.prompt_tokens, stats.prefill.as_secs_f64());
    write!(line, "; {} tokens", stats.generated_tokens)?;
    // The first token comes with the prompt.
    if stats.generated_tokens > 1 {
        write!(line, " at {:.1} tokens/s", (stats.generated_tokens - 1) as f64 / stats.decode.as_secs_f64())?;
    }
    if let Some(drafts) = &stats.drafts {
        write!(line, "; {} of {} drafts accepted", drafts.accepted(), drafts.drafted())?;
    }
    if let Some(best) = answer.sequences.first() {
        write!(line, "; ended by {}", Answer::finish_reason(best))?;
        if best.constraint_unmet {
            line += ", grammar unmet";
        }
    }
    Ok(line + "]")
}
