use std::time::Instant;

use super::Decoder;
use super::calls::{self, Share};
use super::request::Request;
use crate::{Model, Node, NodeId, Output, Result, Step, Strategy, TokenId};

/// The most prompt tokens in one step, so that a long prompt neither stalls the others nor delays being dropped.
const PROMPT_CHUNK: usize = 512;

/// Names a request within its [`Batch`]. Later requests have larger ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(u64);

/// Requests that share each call to the model, as one forest. They can join and leave between steps.
///
/// ```
/// # use decode_core::{Decoder, FnModel, Greedy, Plain, Stopper};
/// # let mut decoder = Decoder::new(FnModel::new(2, |_| Ok(vec![0.0, 1.0])));
/// let mut batch = decoder.batch();
/// batch.submit(&[0], Plain::new(Greedy, Stopper::new(3)))?;
/// let short = batch.submit(&[1, 0], Plain::new(Greedy, Stopper::new(1)))?;
/// let mut ended = Vec::new();
/// while !batch.is_empty() {
///     ended.extend(batch.step());
/// }
/// assert_eq!(ended[0].0, short);
/// # Ok::<(), decode_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Batch<'d, M: Model, S: Strategy> {
    decoder: &'d mut Decoder<M>,
    requests: Vec<Request<S>>,
    submitted: u64,
    nodes: Vec<Node>,
    tips: Vec<NodeId>,
}

impl<'d, M: Model, S: Strategy> Batch<'d, M, S> {
    pub(super) fn new(decoder: &'d mut Decoder<M>) -> Self {
        Self { decoder, requests: Vec::new(), submitted: 0, nodes: Vec::new(), tips: Vec::new() }
    }

    /// Checks a request and adds it. The model does not run until the next step.
    pub fn submit(&mut self, prompt: &[TokenId], strategy: S) -> Result<RequestId> {
        let id = RequestId(self.submitted);
        self.requests.push(Request::new(id, prompt, strategy, &self.decoder.held, self.decoder.limits)?);
        self.submitted += 1;
        Ok(id)
    }

    /// Abandons a running request. Returns false if there is none with this id.
    pub fn cancel(&mut self, id: RequestId) -> bool {
        let index = self.requests.iter().position(|request| request.id == id);
        index.map(|index| self.remove(index)).is_some()
    }

    /// The strategy of a running request, to see what it has [committed](Strategy::committed).
    pub fn strategy(&self, id: RequestId) -> Option<&S> {
        self.requests.iter().find(|request| request.id == id).map(|request| &request.strategy)
    }

    /// The number of running requests.
    pub fn len(&self) -> usize {
        self.requests.len()
    }

    /// Whether no request is running.
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// Moves every request on by one pass through the model, and returns those that ended.
    ///
    /// A strategy's error ends its own request, and the model's error ends all. If the cache cannot hold them all,
    /// the newest ends with an [out-of-room](crate::Error::is_out_of_room) error, and can be submitted again later.
    pub fn step(&mut self) -> Vec<(RequestId, Result<Output>)> {
        if let Err(error) = self.plan().and_then(|()| self.run()) {
            self.decoder.reset();
            for request in self.requests.iter_mut().filter(|request| !request.has_ended()) {
                request.failure = Some(error.clone());
            }
        }
        let mut ended = Vec::new();
        while let Some(index) = self.requests.iter().position(Request::has_ended) {
            let request = self.remove(index);
            ended.push((request.id, request.finish()));
        }
        // Rejected guesses go now, before a new prompt can match them. If that fails, the next step reports it.
        if self.retain().is_err() {
            self.decoder.reset();
        }
        ended
    }

    fn remove(&mut self, index: usize) -> Request<S> {
        let request = self.requests.remove(index);
        self.decoder.remembered.extend(request.last_tip(&self.decoder.held));
        self.decoder.make_way(0);
        request
    }

    fn retain(&mut self) -> Result<()> {
        self.tips.clear();
        for request in self.requests.iter().filter(|request| request.failure.is_none()) {
            request.tips(&self.decoder.held, &mut self.tips);
        }
        self.decoder.retain(&mut self.tips)
    }

    /// Fills `self.nodes` with a step that fits the model.
    fn plan(&mut self) -> Result<()> {
        self.decoder.make_way(self.requests.len());
        loop {
            self.retain()?;
            let Some((index, error)) = self.try_plan() else { return Ok(()) };
            self.decoder.held.undo(&self.nodes);
            if !error.is_out_of_room() {
                self.requests[index].failure = Some(error);
            } else if self.decoder.remembered.pop_front().is_none()
                && let Some(newest) = self.requests.iter_mut().rfind(|request| !request.has_ended())
            {
                newest.failure = Some(error);
            }
        }
    }

    /// Plans every request's nodes, or returns the first request whose nodes the model could not take.
    fn try_plan(&mut self) -> Option<(usize, crate::Error)> {
        self.nodes.clear();
        let mut prompt_budget = self.decoder.limits.nodes_per_call.clamp(1, PROMPT_CHUNK);
        for (index, request) in self.requests.iter_mut().enumerate().filter(|(_, request)| !request.has_ended()) {
            let first = self.nodes.len();
            request.plan(&self.decoder.held, &mut prompt_budget, &mut self.nodes);
            if let Err(error) = self.decoder.held.extend(&self.nodes[first..]) {
                self.nodes.truncate(first);
                return Some((index, error));
            }
        }
        None
    }

    fn run(&mut self) -> Result<()> {
        if self.nodes.is_empty() {
            return Ok(());
        }
        let Decoder { model, gathered, held, limits, .. } = &mut *self.decoder;
        let began = Instant::now();
        let (rows, calls) = calls::evaluate(model, &self.nodes, gathered)?;
        // A device may still be at work when the call returns; reading a row waits for it.
        if rows.count() > 0 {
            rows.row(0)?;
        }
        let (model_time, model_nodes, requests) = (began.elapsed(), self.nodes.len(), self.requests.len());
        let (call, prompt_nodes) = (Step::next_call(), model_nodes - rows.count());
        let free_nodes = limits.capacity - held.len();
        for request in self.requests.iter_mut().filter(|request| !request.has_ended()) {
            let elapsed = request.evaluated(calls);
            if let Some(range) = request.turn.rows.clone() {
                let rows = &mut Share { rows, range };
                let step = Step { rows, elapsed, model_time, model_nodes, requests, free_nodes, prompt_nodes, call };
                request.failure = request.strategy.advance(step).err();
            }
        }
        Ok(())
    }
}

impl<M: Model, S: Strategy> Drop for Batch<'_, M, S> {
    fn drop(&mut self) {
        while !self.is_empty() {
            self.remove(0);
        }
    }
}
