//! Evaluates a planned step, and hands each request its rows.

use std::time::Duration;

use super::request::Request;
use super::{Decoder, calls};
use crate::model::Share;
use crate::{HeadLevel, Limits, Model, Node, Prefetched, Result, Rows, Step, Stopwatch, Strategy};

/// Evaluates the turns of `running`, which make up `nodes`. Calls are cut between turns, so that each strategy reads the
/// model's own rows. After an error, the turns that were not taken are no longer held.
pub(super) fn take_turns<S: Strategy>(
    decoder: &mut Decoder<impl Model>,
    nodes: &[Node],
    running: &mut [&mut Request<S>],
    free_nodes: usize,
) -> Result<()> {
    let (requests, mut left) = (running.len(), &mut *running);
    while !left.is_empty() {
        let (together, later) = left.split_at_mut(turns_in_one_call(left, decoder.limits));
        let (first, end) = (together[0].turn.nodes.start, together[together.len() - 1].turn.nodes.end);
        call(decoder, &nodes[first..end], together, requests, free_nodes)
            .inspect_err(|_| decoder.held.undo(&nodes[first..]))?;
        left = later;
    }
    ask_head(&mut decoder.model, running)
}

/// Has the model's trained head guess for all the requests together, one level of their drafts at a time.
fn ask_head<S: Strategy>(model: &mut dyn Model, requests: &mut [&mut Request<S>]) -> Result<()> {
    loop {
        let nodes: Vec<Node> = requests.iter().flat_map(|request| request.head_nodes()).copied().collect();
        if nodes.is_empty() {
            return Ok(());
        }
        let clock = Stopwatch::start();
        let guesses = model.guess(&nodes, HeadLevel::GUESSES_PER_NODE)?;
        let mut level = HeadLevel::new(&guesses, clock.elapsed());
        for request in requests.iter_mut().filter(|request| !request.head_nodes().is_empty()) {
            let own = level.split_off(request.head_nodes().len())?;
            request.failure = request.strategy.take_guesses(own).err();
        }
    }
}

fn call<S: Strategy>(
    decoder: &mut Decoder<impl Model>,
    nodes: &[Node],
    together: &mut [&mut Request<S>],
    requests: usize,
    free_nodes: usize,
) -> Result<()> {
    let clock = Stopwatch::start();
    let (rows, calls) = calls::evaluate(&mut decoder.model, nodes, &mut decoder.gathered)?;
    let rows = &mut prefetch(rows, together)?;
    // A device may still be at work when the call returns.
    rows.wait()?;
    let step = Step {
        elapsed: Duration::ZERO,
        model_time: clock.elapsed(),
        model_nodes: nodes.len(),
        prompt_nodes: together.iter().map(|request| request.turn.prompt_nodes).sum(),
        call: Step::next_call(),
        rows,
        requests,
        free_nodes,
    };
    hand_out_rows(step, calls, together);
    Ok(())
}

/// How many of the first `requests` have turns that fit in one call: at least one, whose turn may then be split.
fn turns_in_one_call<S>(requests: &[&mut Request<S>], limits: Limits) -> usize {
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
fn prefetch<'a, S: Strategy>(rows: &'a mut dyn Rows, requests: &[&mut Request<S>]) -> Result<Prefetched<'a>> {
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
fn hand_out_rows<S: Strategy>(mut step: Step<'_>, calls: usize, requests: &mut [&mut Request<S>]) {
    let mut first_row = 0;
    for request in requests {
        let range = first_row..first_row + request.turn.rows;
        first_row = range.end;
        let step = step.reborrow();
        let rows = &mut Share { rows: step.rows, range };
        request.failure = request.take_turn(Step { rows, ..step }, calls).err();
    }
}
