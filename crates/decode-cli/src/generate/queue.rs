//! Runs requests together, and answers them in the order they came.

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::{Result, anyhow};
use decode_core::{Batch, Model, RequestId, Strategy};
use indicatif::{ProgressBar, ProgressStyle};

use super::engine::{Engine, Job};
use super::report;
use super::request::{Method, Request};
use crate::input::Label;
use crate::output::{Output, printable};

/// The most answers that may wait behind a slow request, so that memory stays level.
const MAX_WAITING: usize = 1024;

pub(super) type Incoming = (Label, Result<Request>);

pub(super) struct Queue<'a> {
    engine: &'a Engine,
    batch: Batch<'a, Box<dyn Model>, Box<dyn Job>>,
    entries: VecDeque<Entry>,
    batch_size: usize,
    /// Fewer than `batch_size` from when the cache was too full until a request ends.
    room: usize,
    /// Bytes of the first entry's text that are written.
    shown: usize,
    spinner: Option<ProgressBar>,
}

struct Entry {
    label: Label,
    state: State,
}

enum State {
    /// Submitted under this id, or still to be.
    Open(Box<Request>, Option<RequestId>),
    Answered {
        answer: decode_core::Output,
        ranked: bool,
    },
    Failed(anyhow::Error),
}

impl<'a> Queue<'a> {
    pub(super) fn new(engine: &'a Engine, batch: Batch<'a, Box<dyn Model>, Box<dyn Job>>, batch_size: usize) -> Self {
        Self { engine, batch, entries: VecDeque::new(), batch_size, room: batch_size, shown: 0, spinner: None }
    }

    /// Takes in what fits, runs one step and writes what is ready. Returns false once all is answered.
    pub(super) fn step(&mut self, incoming: &Receiver<Incoming>, output: &mut Output) -> Result<bool> {
        self.admit(incoming);
        if self.entries.is_empty() {
            return Ok(false);
        }
        if !self.batch.is_empty() {
            let together = self.batch.len();
            for (id, outcome) in self.batch.step() {
                self.settle(id, outcome, together);
            }
        }
        self.write_ended(output)?;
        if !output.is_json() {
            self.show_first(output)?;
        }
        Ok(true)
    }

    fn admit(&mut self, incoming: &Receiver<Incoming>) {
        for index in 0.. {
            if self.batch.len() >= self.room || index == self.entries.len() && !self.receive(incoming) {
                return;
            }
            let state = &mut self.entries[index].state;
            if let State::Open(request, id @ None) = state {
                let prompt = self.engine.prompt(&request.options);
                match prompt.and_then(|prompt| Ok(self.batch.submit(&prompt, self.engine.job(request)?)?)) {
                    Ok(submitted) => *id = Some(submitted),
                    Err(error) => *state = State::Failed(error),
                }
            }
        }
    }

    fn receive(&mut self, incoming: &Receiver<Incoming>) -> bool {
        let next = match self.entries.len() {
            0 => incoming.recv().ok(),
            // A program at the other end of a pipe may be waiting for an answer before it sends more.
            waiting if waiting < self.batch_size + MAX_WAITING => incoming.recv_timeout(Duration::from_millis(1)).ok(),
            _ => None,
        };
        let Some((label, request)) = next else { return false };
        let state = request.map_or_else(State::Failed, |request| State::Open(Box::new(request), None));
        self.entries.push_back(Entry { label, state });
        true
    }

    fn settle(&mut self, ended: RequestId, outcome: decode_core::Result<decode_core::Output>, together: usize) {
        let is_ended = |entry: &&mut Entry| matches!(entry.state, State::Open(_, id) if id == Some(ended));
        let Some(Entry { state, .. }) = self.entries.iter_mut().find(is_ended) else { return };
        let State::Open(request, id) = state else { return };
        self.room = self.batch_size;
        *state = match outcome {
            Err(error) if together > 1 && error.is_out_of_room() => {
                (*id, self.room) = (None, self.batch.len().max(1));
                return;
            }
            Err(error) => State::Failed(error.into()),
            Ok(answer) if request.options.forces_words() && answer.sequences.iter().all(|s| s.constraint_unmet) => {
                State::Failed(anyhow!("constraint unmet: no sequence has all the forced words; raise max_new_tokens"))
            }
            Ok(answer) => State::Answered { answer, ranked: matches!(request.method, Method::Beams(_)) },
        };
    }

    fn write_ended(&mut self, output: &mut Output) -> Result<()> {
        while let Some(Entry { label, state }) = self.entries.front() {
            if !matches!(state, State::Open(..)) {
                self.spinner.take().inspect(ProgressBar::finish_and_clear);
            }
            match state {
                State::Open(..) => break,
                State::Answered { answer, .. } if output.is_json() => output.answer(label, report::json(answer))?,
                State::Answered { answer, ranked } => report::text(answer, *ranked, self.shown, output)?,
                State::Failed(error) if self.shown == 0 => output.failure(label, error)?,
                State::Failed(error) => output.text("\n").and_then(|()| output.failure(label, error))?,
            }
            self.entries.pop_front();
            self.shown = 0;
        }
        Ok(())
    }

    /// Streams the first request's text, or shows how its search is going.
    fn show_first(&mut self, output: &mut Output) -> Result<()> {
        let Some(&Entry { state: State::Open(_, Some(id)), .. }) = self.entries.front() else { return Ok(()) };
        let Some(job) = self.batch.strategy(id) else { return Ok(()) };
        if let Some(new) = job.committed().and_then(|sequence| sequence.text.get(self.shown..)) {
            self.shown += new.len();
            output.text(new)?;
        } else if let Some(progress) = job.progress() {
            let style = ProgressStyle::with_template("{spinner} {wide_msg}")?;
            let spinner = self.spinner.get_or_insert_with(|| ProgressBar::new_spinner().with_style(style));
            spinner.set_message(printable(&progress).replace(['\n', '\t'], " "));
            spinner.tick();
        }
        Ok(())
    }
}
