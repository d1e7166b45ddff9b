//! How the prompts of one step share its tokens.

use super::pace::{LARGEST_CHUNK, Pace, Work};
use super::request::Request;
use crate::Strategy;

/// A prompt that is this many times shorter than another does not wait for all of that.
const MUCH_SHORTER: usize = 4;

/// The prompt tokens that a step may still take on.
#[derive(Debug)]
pub(super) struct Budget {
    left: usize,
    /// The backlog from which a prompt holds up another's first token, and how much is left for all such prompts.
    long_backlog: usize,
    left_for_long: usize,
}

/// About how many tokens come before the next nodes of a request.
pub(super) fn depth<S>(request: &Request<S>) -> usize {
    request.prompt.tokens.len().saturating_sub(request.backlog)
}

/// How many nodes the requests may plan for the step after the one that is planned. While a prompt is under way, a draft
/// gets only its share of the longest wait.
pub(super) fn room_beside_prompts<S: Strategy>(requests: &[Request<S>], pace: &Pace) -> usize {
    let unfinished = requests.iter().filter(|request| request.is_running() && request.turn.left > 0);
    unfinished.map(depth).max().map_or(usize::MAX, |depth| pace.chunk(0, Work::default(), depth))
}

impl Budget {
    pub(super) fn new<S: Strategy>(requests: &[Request<S>], pace: &Pace, nodes_per_call: usize) -> Self {
        let running = || requests.iter().filter(|request| request.is_running());
        let prompts = || running().filter(|request| request.backlog > 0);
        let (mut answers, mut own) = (0, Work::default());
        for request in running().filter(|request| request.backlog == 0) {
            answers += 1;
            own = own.and(request.strategy.nodes().len(), depth(request));
        }
        let paced = pace.chunk(answers, own, prompts().map(depth).max().unwrap_or(0));

        // A chunk shares the answers' last call, and so their pass over the weights.
        let room = nodes_per_call - own.nodes.checked_rem(nodes_per_call).unwrap_or(0);
        let left = if answers == 0 { LARGEST_CHUNK } else { paced }.min(room).max(1);
        // An answer that begins in this step waits for it as a running one does.
        let beginning = prompts().map(|request| request.backlog).min().filter(|&backlog| backlog <= left / 2);
        Self {
            left,
            long_backlog: beginning.map_or(usize::MAX, |backlog| backlog * MUCH_SHORTER),
            left_for_long: paced,
        }
    }

    /// How much `request` may take. A long prompt leaves up to half to `later` short ones.
    pub(super) fn allowance<S: Strategy>(&self, request: &Request<S>, later: &[Request<S>]) -> usize {
        let mut allowance = self.left;
        if allowance > 0 && request.backlog > allowance {
            let backlogs = later.iter().filter(|other| other.is_running()).map(|other| other.backlog);
            let short: usize = backlogs.filter(|&other| other <= request.backlog / MUCH_SHORTER).sum();
            allowance -= short.min(allowance / 2);
        }
        if request.backlog >= self.long_backlog { allowance.min(self.left_for_long) } else { allowance }
    }

    pub(super) fn spend<S>(&mut self, request: &Request<S>, tokens: usize) {
        self.left -= tokens;
        if request.backlog >= self.long_backlog {
            self.left_for_long -= tokens;
        }
    }
}
