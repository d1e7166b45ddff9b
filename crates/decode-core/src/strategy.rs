use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::{Error, Guesses, Limits, Node, NodeId, Output, Result, RowQuery, Rows, Sequence, TokenId};

/// A way of decoding one request, as a state machine: it names nodes to evaluate and takes their logits.
///
/// A [`Decoder`](crate::Decoder) evaluates the prompt and calls the model. After each step the model keeps only the
/// paths that the next nodes grow from, and any node on those can be a parent later. If the model cannot go on from
/// it, the decoder evaluates the gap again, which an [anchor](Node::with_anchor) avoids.
pub trait Strategy {
    /// Begins the request. Unless there is nothing to generate, [`nodes`](Self::nodes) must then start with the root.
    fn start(&mut self, start: Start<'_>) -> Result<()>;

    /// The nodes to evaluate next, parents first. None means that the request has finished.
    fn nodes(&self) -> &[Node];

    /// Appends what it will ask of their rows if those are [on a device](Rows::is_on_device), so that one transfer serves
    /// every request of the call. The [usual number](RowQuery::USUAL_COUNT) of each row's best logits comes unasked.
    fn queries<'a>(&'a self, out: &mut Vec<RowQuery<'a>>) {
        let _ = out;
    }

    /// Takes the logits of those nodes and moves on.
    fn advance(&mut self, step: Step<'_>) -> Result<()>;

    /// The nodes for which it would like the guesses of the model's [trained head](crate::Model::guess), to improve its
    /// next [`nodes`](Self::nodes). After each step a decoder asks, and answers, until none are left.
    fn head_nodes(&self) -> &[Node] {
        &[]
    }

    /// Takes the guesses for those. Its next nodes may change, but they grow from the same evaluated ones.
    fn take_guesses(&mut self, level: HeadLevel<'_>) -> Result<()> {
        let _ = level;
        Ok(())
    }

    /// The part of the answer that is already certain, if any. It only ever grows.
    fn committed(&self) -> Option<&Sequence> {
        None
    }

    /// Once finished, the last evaluated node of the answer, which is worth keeping for a chat's next turn.
    fn tip(&self) -> Option<NodeId> {
        None
    }

    /// How long the request may take. A strategy watches [`Step::elapsed`] itself, and a decoder ends a request whose
    /// time runs out while it waits or while its prompt is evaluated.
    fn time_limit(&self) -> Option<Duration> {
        None
    }

    /// Ends the request now, so that [`finish`](Self::finish) gives the answer so far, with any text that was held back.
    fn cancel(&mut self) {}

    /// Once finished, hands over the sequences and any draft statistics. The decoder adds the other statistics.
    fn finish(&mut self) -> Result<Output>;
}

macro_rules! forward_strategy {
    ($pointer:ty) => {
        impl<S: Strategy + ?Sized> Strategy for $pointer {
            fn start(&mut self, start: Start<'_>) -> Result<()> {
                (**self).start(start)
            }
            fn nodes(&self) -> &[Node] {
                (**self).nodes()
            }
            fn queries<'a>(&'a self, out: &mut Vec<RowQuery<'a>>) {
                (**self).queries(out)
            }
            fn advance(&mut self, step: Step<'_>) -> Result<()> {
                (**self).advance(step)
            }
            fn head_nodes(&self) -> &[Node] {
                (**self).head_nodes()
            }
            fn take_guesses(&mut self, level: HeadLevel<'_>) -> Result<()> {
                (**self).take_guesses(level)
            }
            fn committed(&self) -> Option<&Sequence> {
                (**self).committed()
            }
            fn tip(&self) -> Option<NodeId> {
                (**self).tip()
            }
            fn time_limit(&self) -> Option<Duration> {
                (**self).time_limit()
            }
            fn cancel(&mut self) {
                (**self).cancel()
            }
            fn finish(&mut self) -> Result<Output> {
                (**self).finish()
            }
        }
    };
}
forward_strategy!(Box<S>);
forward_strategy!(&mut S);

/// What a strategy begins with.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Start<'a> {
    /// The whole prompt, which is never empty.
    pub prompt: &'a [TokenId],
    /// The prompt's last token, not evaluated yet. Its row gives the first generated token.
    pub root: Node,
    /// The model's limits.
    pub limits: Limits,
}

impl<'a> Start<'a> {
    /// For a driver other than [`Decoder`](crate::Decoder).
    pub fn new(prompt: &'a [TokenId], root: Node, limits: Limits) -> Self {
        Self { prompt, root, limits }
    }

    /// How many tokens fit in the model's context after the prompt.
    pub fn room(&self) -> usize {
        self.limits.context.saturating_sub(self.prompt.len())
    }
}

/// What a strategy gets back from the model.
#[non_exhaustive]
pub struct Step<'a> {
    /// One row for each of its nodes that asked for one, in order.
    pub rows: &'a mut dyn Rows,
    /// The time since the request was submitted.
    pub elapsed: Duration,
    /// How long the model took over this step.
    pub model_time: Duration,
    /// The nodes evaluated in that time, those of prompts and other requests included.
    pub model_nodes: usize,
    /// The requests that share the model, this one included.
    pub requests: usize,
    /// How many more nodes the model's cache has room for, once the ended sequences in it have given way. Beside a long
    /// prompt it is no more than the next step has time for.
    pub free_nodes: usize,
    /// How many of the `model_nodes` belong to prompts, which cost less than nodes that ask for a row.
    pub prompt_nodes: usize,
    /// Names the call that `model_time` is for. Requests that shared it see the same number, and no other call has it.
    pub call: u64,
}

impl<'a> Step<'a> {
    /// A step of a lone request that took no time, for a driver other than [`Decoder`](crate::Decoder).
    pub fn new(rows: &'a mut dyn Rows) -> Self {
        Self {
            model_nodes: rows.count(),
            rows,
            elapsed: Duration::ZERO,
            model_time: Duration::ZERO,
            requests: 1,
            free_nodes: usize::MAX,
            prompt_nodes: 0,
            call: Self::next_call(),
        }
    }

    /// The same step, to lend to a strategy that this one wraps.
    pub fn reborrow(&mut self) -> Step<'_> {
        Step { rows: self.rows, ..*self }
    }

    pub(crate) fn next_call() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }
}

impl fmt::Debug for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").field("rows", &self.rows.count()).field("elapsed", &self.elapsed).finish_non_exhaustive()
    }
}

/// What a strategy gets back from the model's trained head.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HeadLevel<'a> {
    /// One list for each of its [`head_nodes`](Strategy::head_nodes), in order.
    pub guesses: &'a [Guesses],
    /// Their share of the time that the head took.
    pub time: Duration,
}

impl<'a> HeadLevel<'a> {
    /// How many guesses a decoder has listed for each node. Further ones are too unlikely to be evaluated.
    pub const GUESSES_PER_NODE: usize = 8;

    /// For a driver other than [`Decoder`](crate::Decoder).
    pub fn new(guesses: &'a [Guesses], time: Duration) -> Self {
        Self { guesses, time }
    }

    /// Takes off the part for the first `nodes`, which must be there.
    pub(crate) fn split_off(&mut self, nodes: usize) -> Result<Self> {
        let missing = Error::RowCount { expected: nodes, actual: self.guesses.len() };
        let (first, rest) = self.guesses.split_at_checked(nodes).ok_or(missing)?;
        let time = self.time.mul_f64(nodes as f64 / self.guesses.len().max(1) as f64);
        *self = Self::new(rest, self.time.saturating_sub(time));
        Ok(Self::new(first, time))
    }
}
