use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use decode_core::{Constraint, ConstraintStatus, TokenId, TokenMask};

use crate::{Error, Result};

/// A [`Constraint`] that allows only the sequences of a list, such as labels or item ids. It works with any strategy.
///
/// Leave the end token off the sequences: the strategy adds it. Clones share the trie, so build it once and clone it
/// for each request.
///
/// ```
/// # use decode_core::{Decoder, FnModel, Greedy, Plain, Stopper};
/// # let mut decoder = Decoder::new(FnModel::new(4, |_| Ok(vec![3.0, 2.0, 1.0, 0.0])));
/// let labels = decode_beam::ClosedSet::new([vec![2, 3], vec![3]])?;
/// let output = decoder.generate(&[0], Plain::new(Greedy, Stopper::new(9)).constraint(labels.clone()))?;
/// assert_eq!(output.sequences[0].tokens, [2, 3]);
/// # Ok::<(), decode_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ClosedSet {
    /// Breadth first, so that a node's children lie together, by rising token.
    nodes: Arc<[Node]>,
    largest_token: TokenId,
    /// `None` after a token that leaves the set.
    at: Option<usize>,
}

#[derive(Debug, Default)]
struct Node {
    token: TokenId,
    ends_sequence: bool,
    children: Range<usize>,
}

impl ClosedSet {
    /// Builds the trie. A sequence may be repeated or begin another, but may not be empty.
    pub fn new(sequences: impl IntoIterator<Item: AsRef<[TokenId]>>) -> Result<Self> {
        let owned: Vec<_> = sequences.into_iter().collect();
        let mut sorted: Vec<&[TokenId]> = owned.iter().map(AsRef::as_ref).collect();
        if let Some(index) = sorted.iter().position(|sequence| sequence.is_empty()) {
            return Err(Error::EmptySequence { index });
        }
        let &largest_token = sorted.iter().copied().flatten().max().ok_or(Error::EmptySet)?;
        sorted.sort_unstable();
        sorted.dedup();

        let mut nodes = vec![Node::default()];
        let mut queue = VecDeque::from([(0, 0, &sorted[..])]);
        while let Some((node, depth, below)) = queue.pop_front() {
            let ends_sequence = below[0].len() == depth;
            let first_child = nodes.len();
            for branch in below[usize::from(ends_sequence)..].chunk_by(|a, b| a[depth] == b[depth]) {
                queue.push_back((nodes.len(), depth + 1, branch));
                nodes.push(Node { token: branch[0][depth], ..Node::default() });
            }
            nodes[node] = Node { token: nodes[node].token, ends_sequence, children: first_child..nodes.len() };
        }
        Ok(Self { nodes: nodes.into(), largest_token, at: Some(0) })
    }

    fn node(&self) -> Option<&Node> {
        self.at.map(|at| &self.nodes[at])
    }

    fn children(&self, node: &Node) -> &[Node] {
        &self.nodes[node.children.clone()]
    }
}

impl Constraint for ClosedSet {
    fn allowed(&mut self, mask: &mut TokenMask) -> decode_core::Result<()> {
        if self.largest_token as usize >= mask.vocab_size() {
            return Err(decode_core::Error::UnknownToken { token: self.largest_token, vocab_size: mask.vocab_size() });
        }
        if let Some(node) = self.node() {
            for child in self.children(node) {
                mask.set(child.token, true);
            }
        }
        Ok(())
    }

    fn forced(&mut self, out: &mut Vec<TokenId>) -> decode_core::Result<()> {
        let mut node = self.node();
        while let Some([only]) = node.filter(|node| !node.ends_sequence).map(|node| self.children(node)) {
            out.push(only.token);
            node = Some(only);
        }
        Ok(())
    }

    fn advance(&mut self, token: TokenId) -> decode_core::Result<()> {
        self.at = self.node().and_then(|node| {
            let offset = self.children(node).binary_search_by_key(&token, |child| child.token).ok()?;
            Some(node.children.start + offset)
        });
        Ok(())
    }

    fn status(&mut self) -> decode_core::Result<ConstraintStatus> {
        Ok(match self.node() {
            Some(node) if node.ends_sequence => ConstraintStatus::Met,
            Some(_) => ConstraintStatus::Unmet,
            None => ConstraintStatus::DeadEnd,
        })
    }

    fn fork(&mut self) -> decode_core::Result<Box<dyn Constraint>> {
        Ok(Box::new(self.clone()))
    }
}
