//! The requests on a decoder: which of them run, and what one step does with them.

use super::budget::{Budget, depth, room_beside_prompts};
use super::pace::{Pace, Work};
use super::plan::Plan;
use super::request::Request;
use super::{Decoder, Prompt, Update, run};
use crate::{Error, FinishReason, Model, Node, NodeId, Result, Stopwatch, Strategy};

/// Names a request within its [`Scheduler`](super::Scheduler). Later requests have larger ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(u64);

#[derive(Debug)]
pub(super) struct Queue<S> {
    /// Oldest first. Those that run come before those that wait.
    requests: Vec<Request<S>>,
    submitted: u64,
    /// The most requests that run together.
    pub(super) batch_size: usize,
    /// Set from when a request is paused until another one ends, as only that makes room.
    is_full: bool,
    pace: Pace,
    plan: Plan,
    /// The nodes that the requests went on from at the last `retain`.
    tips: Vec<NodeId>,
}

impl<S: Strategy> Queue<S> {
    pub(super) fn new() -> Self {
        Self {
            requests: Vec::new(),
            submitted: 0,
            batch_size: usize::MAX,
            is_full: false,
            pace: Pace::default(),
            plan: Plan::default(),
            tips: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.requests.len()
    }

    /// How many requests take part in the next step.
    pub(super) fn in_batch(&self) -> usize {
        if self.is_full { self.admitted() } else { self.len().min(self.batch_size) }
    }

    /// Whether a new request would run at once.
    pub(super) fn has_room(&self) -> bool {
        self.len() < self.batch_size && !self.is_full
    }

    pub(super) fn strategy(&self, id: RequestId) -> Option<&S> {
        Some(&self.requests[self.index_of(id)?].strategy)
    }

    pub(super) fn submit(&mut self, decoder: &Decoder<impl Model>, prompt: Prompt, strategy: S) -> Result<RequestId> {
        let id = RequestId(self.submitted);
        self.requests.push(Request::new(id, prompt, strategy, decoder.limits)?);
        self.submitted += 1;
        Ok(id)
    }

    /// Ends a request now, and returns its last update.
    pub(super) fn cancel(&mut self, decoder: &mut Decoder<impl Model>, id: RequestId) -> Option<Update> {
        let mut request = self.remove(decoder, self.index_of(id)?);
        request.interrupt(FinishReason::Cancelled);
        Some(request.last_update())
    }

    pub(super) fn clear(&mut self, decoder: &mut Decoder<impl Model>) {
        while !self.requests.is_empty() {
            self.remove(decoder, 0);
        }
    }

    /// Moves every running request on by one pass through the model, and returns what is new.
    pub(super) fn step(&mut self, decoder: &mut Decoder<impl Model>) -> Vec<Update> {
        let clock = Stopwatch::start();
        self.admit(decoder);
        match self.plan(decoder).and_then(|work| self.run(decoder).map(|()| work)) {
            Ok(work) => self.pace.observe(work, clock.elapsed()),
            Err(error) if error.is_out_of_room() => self.make_room(decoder, error),
            Err(error) => {
                decoder.reset();
                self.running().for_each(|request| request.failure = Some(error.clone()));
            }
        }
        self.requests.iter_mut().for_each(Request::check_time);
        let updates = self.collect_updates(decoder);
        // Rejected guesses go now, before a new prompt can match them. If that fails, the next step clears the model.
        self.gather_tips(decoder);
        if decoder.retain(&self.tips).is_err() {
            decoder.reset();
        }
        updates
    }

    fn index_of(&self, id: RequestId) -> Option<usize> {
        self.requests.binary_search_by_key(&id, |request| request.id).ok()
    }

    fn running(&mut self) -> impl DoubleEndedIterator<Item = &mut Request<S>> {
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
            request.admit(decoder);
            decoder.remembered.continue_with(&request.prompt, &decoder.held);
        }
    }

    /// Takes a request out, and has the decoder remember what was evaluated of it.
    fn remove(&mut self, decoder: &mut Decoder<impl Model>, index: usize) -> Request<S> {
        let request = self.requests.remove(index);
        if !request.is_waiting
            && let Some(tip) = request.last_tip(decoder)
        {
            decoder.remembered.add(tip, &request.prompt, &decoder.held);
        }
        self.is_full &= request.is_waiting && self.admitted() < self.len();
        request
    }

    fn gather_tips(&mut self, decoder: &Decoder<impl Model>) {
        self.tips.clear();
        for request in self.requests.iter().filter(|request| !request.is_waiting && request.failure.is_none()) {
            request.tips(decoder, &mut self.tips);
        }
    }

    /// Plans a step that fits the model.
    fn plan(&mut self, decoder: &mut Decoder<impl Model>) -> Result<Work> {
        decoder.remembered.make_way(self.admitted());
        loop {
            self.gather_tips(decoder);
            decoder.drop_unused(&self.tips)?;
            let (index, error) = match self.try_plan(decoder) {
                Ok(work) => return Ok(work),
                Err(failure) => failure,
            };
            decoder.held.undo(self.plan.nodes());
            if error.is_out_of_room() {
                self.make_room(decoder, error);
            } else {
                self.requests[index].failure = Some(error);
            }
        }
    }

    /// Plans every running request's turn, or returns the first request whose nodes the model could not take.
    fn try_plan(&mut self, decoder: &mut Decoder<impl Model>) -> Result<Work, (usize, Error)> {
        self.plan.clear();
        let mut budget = Budget::new(&self.requests, &self.pace, decoder.limits.nodes_per_call);
        let mut work = Work::default();
        for index in 0..self.requests.len() {
            if self.requests[index].is_running() {
                let allowance = budget.allowance(&self.requests[index], &self.requests[index + 1..]);
                let request = &mut self.requests[index];
                let used = request.plan(decoder, &mut self.plan, allowance).map_err(|error| (index, error))?;
                budget.spend(request, used);
                work = work.and(request.turn.nodes.len(), depth(request));
            }
        }
        Ok(work)
    }

    /// Remembered sequences give way first, and then the newest request.
    fn make_room(&mut self, decoder: &mut Decoder<impl Model>, error: Error) {
        if decoder.remembered.make_room(&decoder.held) {
            return;
        }
        // Pausing helps only if another request will end and make room.
        let pauses = self.admitted() > 1;
        let Some(newest) = self.running().next_back() else { return };
        if pauses {
            newest.is_waiting = true;
            self.is_full = true;
        } else if newest.try_restart() {
            decoder.reset();
        } else {
            newest.failure = Some(error);
        }
    }

    fn run(&mut self, decoder: &mut Decoder<impl Model>) -> Result<()> {
        let nodes = self.plan.nodes();
        let free_nodes = decoder.free_nodes(self.tips.iter().copied().chain(nodes.iter().map(Node::id)));
        let free_nodes = free_nodes.min(room_beside_prompts(&self.requests, &self.pace));
        let mut running: Vec<_> = self.requests.iter_mut().filter(|request| request.is_running()).collect();
        run::take_turns(decoder, nodes, &mut running, free_nodes)
    }

    fn collect_updates(&mut self, decoder: &mut Decoder<impl Model>) -> Vec<Update> {
        let mut updates = Vec::new();
        let mut index = 0;
        while let Some(request) = self.requests.get_mut(index) {
            if request.has_ended() {
                updates.push(self.remove(decoder, index).last_update());
            } else {
                updates.extend(request.update());
                index += 1;
            }
        }
        updates
    }
}
