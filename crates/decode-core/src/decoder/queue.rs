//! The requests on a decoder: which of them run, and what one step does with them.

use std::time::Duration;

use super::calls;
use super::queued::QueuedRequest;
use super::{Decoder, Prompt, Update};
use crate::model::Share;
use crate::{Error, Limits, Model, Node, NodeId, Prefetched, Result, Rows, Step, Stopwatch, Strategy};

/// The most prompt tokens in one step, so that a long prompt neither stalls the others nor delays being dropped.
const PROMPT_CHUNK: usize = 512;

/// Names a request within its [`Scheduler`](super::Scheduler) or [`Batch`](super::Batch). Later requests have larger
/// ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(u64);

/// What becomes of the newest running request when the cache cannot hold them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WhenFull {
    Fail,
    Pause,
}

#[derive(Debug)]
pub(super) struct Queue<S> {
    /// Oldest first. Those that run come before those that wait.
    requests: Vec<QueuedRequest<S>>,
    submitted: u64,
    when_full: WhenFull,
    /// The most requests that run together.
    pub(super) batch_size: usize,
    /// Set from when a request is paused until another one ends, as only that makes room.
    is_full: bool,
    nodes: Vec<Node>,
    tips: Vec<NodeId>,
}

impl<S: Strategy> Queue<S> {
    pub(super) fn new(when_full: WhenFull) -> Self {
        Self {
            requests: Vec::new(),
            submitted: 0,
            when_full,
            batch_size: usize::MAX,
            is_full: false,
            nodes: Vec::new(),
            tips: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.requests.len()
    }

    /// Whether a new request would run at once.
    pub(super) fn has_room(&self) -> bool {
        self.len() < self.batch_size && !self.requests.iter().any(|request| request.is_waiting)
    }

    pub(super) fn strategy(&self, id: RequestId) -> Option<&S> {
        self.requests.iter().find(|request| request.id == id).map(|request| &request.strategy)
    }

    pub(super) fn submit(
        &mut self,
        decoder: &mut Decoder<impl Model>,
        prompt: Prompt,
        strategy: S,
    ) -> Result<RequestId> {
        let id = RequestId(self.submitted);
        let request = QueuedRequest::new(id, prompt, strategy, !self.has_room(), &decoder.held, decoder.limits)?;
        if !request.is_waiting {
            decoder.remembered.continue_with(&request.prompt, &decoder.held);
        }
        self.requests.push(request);
        self.submitted += 1;
        Ok(id)
    }

    /// Takes a request out, and has the decoder remember what was evaluated of it.
    pub(super) fn remove(&mut self, decoder: &mut Decoder<impl Model>, id: RequestId) -> Option<QueuedRequest<S>> {
        let index = self.requests.iter().position(|request| request.id == id)?;
        let request = self.requests.remove(index);
        if !request.is_waiting {
            self.is_full = false;
            if let Some(tip) = request.last_tip(&decoder.held) {
                decoder.remembered.add(tip, request.prompt.tokens.len());
            }
        }
        Some(request)
    }

    pub(super) fn clear(&mut self, decoder: &mut Decoder<impl Model>) {
        while let Some(request) = self.requests.first() {
            self.remove(decoder, request.id);
        }
    }

    /// Moves every running request on by one pass through the model, and returns what is new.
    pub(super) fn step(&mut self, decoder: &mut Decoder<impl Model>) -> Vec<Update> {
        self.admit(decoder);
        if let Err(error) = self.plan(decoder).and_then(|()| self.run(decoder)) {
            decoder.reset();
            for request in self.running() {
                request.failure = Some(error.clone());
            }
        }
        let updates = self.collect_updates(decoder);
        // Rejected guesses go now, before a new prompt can match them. If that fails, the next step reports it.
        if self.retain(decoder).is_err() {
            decoder.reset();
        }
        updates
    }

    fn running(&mut self) -> impl DoubleEndedIterator<Item = &mut QueuedRequest<S>> {
        self.requests.iter_mut().filter(|request| request.is_running())
    }

    /// How many requests hold nodes: those that run, and those that have just ended.
    fn admitted(&self) -> usize {
        self.requests.iter().filter(|request| !request.is_waiting).count()
    }

    fn admit(&mut self, decoder: &mut Decoder<impl Model>) {
        if self.is_full {
            return;
        }
        for request in self.requests.iter_mut().take(self.batch_size).filter(|request| request.is_waiting) {
            request.admit(&decoder.held);
            decoder.remembered.continue_with(&request.prompt, &decoder.held);
        }
    }

    fn retain(&mut self, decoder: &mut Decoder<impl Model>) -> Result<()> {
        self.tips.clear();
        for request in self.requests.iter().filter(|request| !request.is_waiting && request.failure.is_none()) {
            request.tips(&decoder.held, &mut self.tips);
            // One that ended as it was submitted is still to be remembered.
            if request.has_ended() {
                self.tips.extend(request.last_tip(&decoder.held));
            }
        }
        decoder.retain(&mut self.tips)
    }

    /// Fills `self.nodes` with a step that fits the model. Remembered sequences give way first, then the newest request.
    fn plan(&mut self, decoder: &mut Decoder<impl Model>) -> Result<()> {
        decoder.remembered.make_way(self.admitted());
        loop {
            self.retain(decoder)?;
            let Err((index, error)) = self.try_plan(decoder) else { return Ok(()) };
            decoder.held.undo(&self.nodes);
            if !error.is_out_of_room() {
                self.requests[index].failure = Some(error);
            } else if !decoder.remembered.forget_one() {
                self.evict_newest(decoder, error);
            }
        }
    }

    fn evict_newest(&mut self, decoder: &Decoder<impl Model>, error: Error) {
        // Pausing helps only if another request will end and make room.
        let pauses = self.when_full == WhenFull::Pause && self.admitted() > 1;
        self.is_full = pauses;
        let Some(newest) = self.running().next_back() else { return };
        if pauses {
            newest.pause(&decoder.held);
        } else {
            newest.failure = Some(error);
        }
    }

    /// Plans every running request's turn, or returns the first request whose nodes the model could not take.
    fn try_plan(&mut self, decoder: &mut Decoder<impl Model>) -> Result<(), (usize, Error)> {
        self.nodes.clear();
        let mut prompt_budget = decoder.limits.nodes_per_call.clamp(1, PROMPT_CHUNK);
        for (index, request) in self.requests.iter_mut().enumerate().filter(|(_, request)| request.is_running()) {
            let first = self.nodes.len();
            let planned = request.plan(&decoder.held, decoder.limits, &mut prompt_budget, &mut self.nodes);
            if let Err(error) = planned.and_then(|()| decoder.held.extend(&self.nodes[first..]).map(drop)) {
                self.nodes.truncate(first);
                return Err((index, error));
            }
        }
        Ok(())
    }

    /// Evaluates the planned turns. Calls are cut between turns, so that each strategy reads the model's own rows.
    fn run(&mut self, decoder: &mut Decoder<impl Model>) -> Result<()> {
        let Decoder { model, gathered, held, limits, .. } = decoder;
        let mut running: Vec<_> = self.requests.iter_mut().filter(|request| request.is_running()).collect();
        let (requests, free_nodes) = (running.len(), limits.capacity - held.len());
        let mut rest = &mut running[..];
        while !rest.is_empty() {
            let count = turns_in_one_call(rest, *limits);
            let (together, later) = rest.split_at_mut(count);
            rest = later;
            let nodes = &self.nodes[together[0].turn.nodes.start..together[count - 1].turn.nodes.end];

            let clock = Stopwatch::start();
            let (rows, calls) = calls::evaluate(model, nodes, gathered)?;
            let rows = &mut prefetch(rows, together)?;
            // A device may still be at work when the call returns.
            rows.wait()?;
            let call = Step {
                elapsed: Duration::ZERO,
                model_time: clock.elapsed(),
                model_nodes: nodes.len(),
                prompt_nodes: together.iter().map(|request| request.turn.prompt_nodes).sum(),
                call: Step::next_call(),
                rows,
                requests,
                free_nodes,
            };
            hand_out_rows(call, calls, together);
        }
        Ok(())
    }

    fn collect_updates(&mut self, decoder: &mut Decoder<impl Model>) -> Vec<Update> {
        let mut updates = Vec::new();
        let mut index = 0;
        while let Some(request) = self.requests.get_mut(index) {
            if !request.has_ended() {
                updates.extend(request.update());
                index += 1;
                continue;
            }
            let id = request.id;
            if let Some(ended) = self.remove(decoder, id) {
                updates.push(ended.last_update());
            }
        }
        updates
    }
}

/// How many of the first `requests` have turns that fit in one call: at least one, whose turn may then be split.
fn turns_in_one_call<S>(requests: &[&mut QueuedRequest<S>], limits: Limits) -> usize {
    let (mut nodes, mut rows) = (0, 0);
    for (index, request) in requests.iter().enumerate() {
        nodes += request.turn.nodes.len();
        rows += request.turn.rows;
        if nodes > limits.nodes_per_call || rows > limits.rows_per_call.min(limits.rows_per_step) {
            return index.max(1);
        }
    }
    requests.len()
}

/// Fetches all that `requests` will ask of the rows of their call, if those are on a device.
fn prefetch<'a, S: Strategy>(rows: &'a mut dyn Rows, requests: &[&mut QueuedRequest<S>]) -> Result<Prefetched<'a>> {
    let mut queries = Vec::new();
    if rows.is_on_device() {
        let mut first_row = 0;
        for request in requests {
            request.queries(first_row, &mut queries);
            first_row += request.turn.rows;
        }
    }
    Prefetched::new(rows, &queries)
}

/// Lets each of `requests` take its own rows of `step`, which took `calls` calls to the model.
fn hand_out_rows<S: Strategy>(mut step: Step<'_>, calls: usize, requests: &mut [&mut QueuedRequest<S>]) {
    let mut first_row = 0;
    for request in requests {
        let range = first_row..first_row + request.turn.rows;
        first_row = range.end;
        let step = step.reborrow();
        let rows = &mut Share { rows: step.rows, range };
        request.failure = request.take_turn(Step { rows, ..step }, calls).err();
    }
}
