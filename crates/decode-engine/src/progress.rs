//! Cuts a request's growing sequences into deltas. Each new piece passes through here once, in order.

use decode_core::{Output, Sequence};

use crate::build::Receipt;
use crate::panics::contain;
use crate::reader::Reader;
use crate::{Delta, Event, RequestId};

/// How much of each of a request's sequences has been given out.
pub(crate) struct Transcript {
    id: RequestId,
    receipt: Receipt,
    sent: Vec<Sent>,
    /// In a chat, one for each sequence.
    readers: Vec<Reader>,
}

#[derive(Default)]
struct Sent {
    bytes: usize,
    tokens: usize,
    has_ended: bool,
}

impl Transcript {
    pub(crate) fn new(id: RequestId, receipt: Receipt) -> Self {
        Self { id, receipt, sent: Vec::new(), readers: Vec::new() }
    }

    /// An event with what is new in `sequences`, if anything is.
    pub(crate) fn catch_up(&mut self, sequences: &[&Sequence]) -> Option<Event> {
        let mut deltas = deltas(&mut self.sent, sequences.iter().copied());
        if let Some(reading) = self.receipt.reading.as_ref().filter(|reading| reading.unhealed_bytes.is_none()) {
            reading.add_parts(&mut self.readers, &mut deltas, |index| sequences[index]);
        }
        (!deltas.is_empty()).then_some(Event { id: self.id, deltas, outcome: None })
    }

    /// The request's last event.
    pub(crate) fn close(self, outcome: decode_core::Result<Output>) -> Event {
        let Self { id, mut receipt, mut sent, readers } = self;
        let closed = contain(|| {
            let reading = receipt.reading.take();
            let mut answer = receipt.answer(outcome)?;
            let mut deltas = deltas(&mut sent, answer.sequences.iter());
            if let Some(reading) = reading {
                answer.messages = reading.finish(readers, &mut deltas, &answer);
            }
            Ok(Event { id, deltas, outcome: Some(Ok(answer)) })
        });
        closed.unwrap_or_else(|error| Event::failure(id, error))
    }
}

fn deltas<'s>(sent: &mut Vec<Sent>, sequences: impl ExactSizeIterator<Item = &'s Sequence>) -> Vec<Delta> {
    if sent.len() < sequences.len() {
        sent.resize_with(sequences.len(), Sent::default);
    }
    let pairs = sent.iter_mut().zip(sequences).enumerate();
    pairs.filter_map(|(index, (sent, sequence))| sent.catch_up(index, sequence)).collect()
}

impl Sent {
    fn catch_up(&mut self, index: usize, sequence: &Sequence) -> Option<Delta> {
        let finish_reason = sequence.finish_reason.filter(|_| !self.has_ended);
        if self.bytes >= sequence.text.len() && self.tokens >= sequence.tokens.len() && finish_reason.is_none() {
            return None;
        }
        let delta = Delta {
            index,
            text: sequence.text.get(self.bytes..).unwrap_or_default().to_owned(),
            parts: Vec::new(),
            tokens: sequence.tokens.get(self.tokens..).unwrap_or_default().to_vec(),
            logprobs: sequence.logprobs.get(self.tokens..).unwrap_or_default().to_vec(),
            top_logprobs: sequence.top_logprobs.get(self.tokens..).unwrap_or_default().to_vec(),
            finish_reason,
        };
        self.bytes += delta.text.len();
        self.tokens += delta.tokens.len();
        self.has_ended |= finish_reason.is_some();
        Some(delta)
    }
}
