//! Ranks a list of answers by the model's probability of each.

mod tree;

use std::time::Duration;

use decode_core::{
    FinishReason, Limits, Logprobs, Node, Output, RowQuery, Sequence, Start, Step, Stopper, Strategy, TokenId,
};

use self::tree::{Path, PrefixTree, ROOT};
use crate::{Error, Result};

/// The most logits to ask for in one step, whatever the model allows: 256 MiB of them.
const MAX_LOGITS_PER_STEP: usize = 1 << 26;

/// A [`Strategy`] that scores each of a list of answers, and returns them all, best first.
///
/// The answers are evaluated as one tree, so a shared prefix counts once, and after the prompt's call one more call
/// scores them all. Where the model's limits do not allow that, the tree goes in pieces.
///
/// Each result is what greedy decoding gives when it is held to that answer: its tokens and then the likeliest end
/// token, with the sum of their log-probabilities as the score. So an answer that the stopper's length limit or a stop
/// string cuts short is scored as far as the cut, and has [`constraint_unmet`](Sequence::constraint_unmet) set.
///
/// ```
/// # use decode_core::{Decoder, FnModel, Stopper};
/// let mut decoder = Decoder::new(FnModel::new(4, |_| Ok(vec![0.0, 1.0, 2.0, 3.0])));
/// let choices = decode_beam::Choices::new([vec![1], vec![3, 3], vec![3, 1]], Stopper::new(9).end_tokens([0]))?;
/// let ranked = decoder.generate(&[2], choices)?.sequences;
/// let tokens: Vec<_> = ranked.into_iter().map(|choice| choice.tokens).collect();
/// assert_eq!(tokens, [vec![3, 3, 0], vec![1, 0], vec![3, 1, 0]]);
/// # Ok::<(), decode_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Choices {
    choices: Vec<Vec<TokenId>>,
    stopper: Stopper,
    logprobs: Logprobs,
    /// The model's limits, with the prompt taken off its capacity. `None` until the request begins.
    limits: Option<Limits>,
    tree: PrefixTree,
    /// What a decoder is to evaluate next, and the index of each one's prefix.
    nodes: Vec<Node>,
    planned: Vec<usize>,
    /// Why it ended before every choice was scored, if it did.
    interruption: Option<FinishReason>,
}

impl Choices {
    /// Takes each answer's tokens, without an end token. An answer may be empty, be repeated, or begin another.
    pub fn new(choices: impl IntoIterator<Item: AsRef<[TokenId]>>, stopper: Stopper) -> Result<Self> {
        let choices: Vec<_> = choices.into_iter().map(|choice| choice.as_ref().to_vec()).collect();
        if choices.is_empty() {
            return Err(Error::NoChoices);
        }
        for (index, choice) in choices.iter().enumerate() {
            if let Some(&token) = choice.iter().find(|&&token| stopper.is_end_token(token)) {
                return Err(Error::EndTokenInChoice { index, token });
            }
        }
        Ok(Self {
            choices,
            stopper,
            logprobs: Logprobs::default(),
            limits: None,
            tree: PrefixTree::default(),
            nodes: Vec::new(),
            planned: Vec::new(),
            interruption: None,
        })
    }

    /// Says which log-probabilities to record. Every token is forced, so the processed ones are all 0, and so are the
    /// scores then; the order remains that of the model's own.
    #[must_use]
    pub fn logprobs(self, logprobs: Logprobs) -> Self {
        Self { logprobs, ..self }
    }

    fn path_of<'a>(&self, choice: &'a [TokenId]) -> Path<'a> {
        let (mut stopper, mut text, mut len) = (self.stopper.clone(), String::new(), 0);
        while len < choice.len() && stopper.finish_reason().is_none() {
            stopper.push(choice[len], &mut text);
            len += 1;
        }
        let is_closed = stopper.finish_reason().is_none() && !stopper.end_token_ids().is_empty();
        Path { tokens: &choice[..len], is_closed }
    }

    /// Plans as many of the prefixes from `first` on as fit, and at least one. They come after those of `step`.
    fn plan(&mut self, first: usize, limits: Limits, step: &Step<'_>) {
        let prefixes = &mut self.tree.prefixes;
        let Some(first) = (first..prefixes.len()).find(|&index| prefixes[index].needs_row()) else { return };
        // Alone, it can count on all but the path that it keeps, as the decoder forgets old chats to make room.
        let room = if step.requests <= 1 {
            limits.capacity.saturating_sub(prefixes[first].len - 1)
        } else {
            step.free_nodes / step.requests
        };
        let most_rows = limits.rows_per_call.min(limits.rows_per_step).min(MAX_LOGITS_PER_STEP / limits.vocab_size);
        let most_nodes = room.min(most_rows).min(limits.nodes_per_call).max(1);
        let most_tips = (limits.tips / step.requests.max(1)).max(1);

        let mut tips = 0;
        for index in first..prefixes.len() {
            if !prefixes[index].needs_row() {
                continue;
            }
            let parent = prefixes[index].parent;
            tips += usize::from(self.planned.last() != Some(&parent));
            if self.nodes.len() == most_nodes || tips > most_tips {
                break;
            }
            let node = Node::new(prefixes[index].token, prefixes[parent].node);
            prefixes[index].node = Some(node.id());
            self.nodes.push(node);
            self.planned.push(index);
        }
        self.anchor_forks();
    }

    /// Makes anchors of the planned nodes that a later piece comes back to. All lie on the path to the last one.
    fn anchor_forks(&mut self) {
        let Some(&last) = self.planned.last() else { return };
        let mut prefix = last;
        while let Ok(place) = self.planned.binary_search(&prefix) {
            if self.tree.branches_after(prefix, last) {
                self.nodes[place] = self.nodes[place].with_anchor(true);
            }
            prefix = self.tree.prefixes[prefix].parent;
        }
    }

    /// Asks row `row` for the logits of the tokens that can come after `prefix`.
    fn query(&self, row: usize, prefix: usize) -> RowQuery<'static> {
        RowQuery::of_tokens(row, &self.tree.next_tokens(prefix, self.stopper.end_token_ids()))
    }

    fn interrupt(&mut self, reason: FinishReason) {
        self.interruption.get_or_insert(reason);
        self.nodes.clear();
        self.planned.clear();
    }

    /// A choice as far as it has been scored, with the model's own log-probabilities.
    fn sequence(&self, choice: usize) -> Sequence {
        let path = self.tree.path(choice);
        let own_tokens = path[1..].iter().map_while(|prefix| Some((prefix.token, prefix.logprob?)));
        let ending = path[path.len() - 1].ending;

        let (mut sequence, mut stopper) = (Sequence::default(), self.stopper.clone());
        for ((token, logprob), before) in own_tokens.chain(ending).zip(&path) {
            sequence.tokens.push(token);
            sequence.logprobs.push(logprob);
            sequence.score += logprob;
            if self.logprobs.top > 0 {
                sequence.top_logprobs.push(before.top.clone());
            }
            stopper.push(token, &mut sequence.text);
        }
        let is_whole = sequence.tokens.len() >= self.choices[choice].len();
        let reason = match stopper.finish_reason() {
            Some(reason) => reason,
            None if is_whole && stopper.end_token_ids().is_empty() => FinishReason::Complete,
            None => self.interruption.unwrap_or(FinishReason::Cancelled),
        };
        sequence.finish_reason = Some(stopper.finish(reason, &mut sequence.text));
        sequence.stop_string = stopper.stop_string().map(String::from);
        sequence.constraint_unmet = !is_whole || sequence.stop_string.is_some();
        sequence
    }
}

impl Strategy for Choices {
    fn start(&mut self, start: Start<'_>) -> decode_core::Result<()> {
        if self.limits.is_some() {
            return Err(decode_core::Error::AlreadyBegun);
        }
        let limits = start.limits;
        limits.check_tokens(self.stopper.end_token_ids())?;
        self.choices.iter().try_for_each(|choice| limits.check_tokens(choice))?;
        self.limits = Some(limits.capacity(limits.capacity.saturating_sub(start.prompt.len())));
        self.stopper.cap(start.room());
        self.stopper.begin(start.prompt, true);

        let paths: Vec<_> = self.choices.iter().map(|choice| self.path_of(choice)).collect();
        self.tree = PrefixTree::new(&paths);
        let root = &mut self.tree.prefixes[ROOT];
        if root.needs_row() {
            root.node = Some(start.root.id());
            self.nodes.push(start.root);
            self.planned.push(ROOT);
        }
        Ok(())
    }

    fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    fn queries<'a>(&'a self, out: &mut Vec<RowQuery<'a>>) {
        for (row, &prefix) in self.planned.iter().enumerate() {
            out.extend([self.query(row, prefix), RowQuery::new(row, self.logprobs.top)]);
        }
    }

    fn advance(&mut self, step: Step<'_>) -> decode_core::Result<()> {
        let limits = self.limits.ok_or(decode_core::Error::NotBegun)?;
        let &last = self.planned.last().ok_or(decode_core::Error::Finished)?;
        for (row, &prefix) in self.planned.iter().enumerate() {
            let next = self.query(row, prefix).ask(step.rows)?;
            if next.vocab_size() != limits.vocab_size {
                return Err(decode_core::Error::RowWidth { values: next.vocab_size(), width: limits.vocab_size });
            }
            self.tree.read(prefix, &next, self.stopper.end_token_ids())?;
            if self.logprobs.top > 0 {
                self.tree.prefixes[prefix].top =
                    RowQuery::new(row, self.logprobs.top).ask(step.rows)?.logprobs().collect();
            }
        }
        self.nodes.clear();
        self.planned.clear();
        match self.stopper.clone().check_time(step.elapsed, &mut String::new()) {
            Some(reason) => self.interrupt(reason),
            None => self.plan(last + 1, limits, &step),
        }
        Ok(())
    }

    fn time_limit(&self) -> Option<Duration> {
        self.stopper.time_limit()
    }

    fn cancel(&mut self) {
        self.interrupt(FinishReason::Cancelled);
    }

    fn finish(&mut self) -> decode_core::Result<Output> {
        self.limits.ok_or(decode_core::Error::NotBegun)?;
        let mut sequences: Vec<_> = (0..self.choices.len()).map(|choice| self.sequence(choice)).collect();
        // The score of a choice that was interrupted can only fall, so it does not outrank one that is known.
        let is_partial = |sequence: &Sequence| sequence.finish_reason == self.interruption;
        sequences.sort_by(|a, b| is_partial(a).cmp(&is_partial(b)).then(b.score.total_cmp(&a.score)));
        if self.logprobs.processed {
            for sequence in &mut sequences {
                report_as_forced(sequence);
            }
        }
        let mut output = Output::default();
        output.sequences = sequences;
        Ok(output)
    }
}

/// Gives `sequence` the log-probabilities of what it was drawn from, where each token was the only one.
fn report_as_forced(sequence: &mut Sequence) {
    sequence.score = 0.0;
    sequence.logprobs.fill(0.0);
    for (top, &token) in sequence.top_logprobs.iter_mut().zip(&sequence.tokens) {
        *top = vec![(token, 0.0)];
    }
}
