use std::sync::Arc;

use decode_core::{Constraint, ConstraintStatus, TokenId, TokenMask};

use crate::item_trie::{ItemTrie, Node};
use crate::{Error, Result};

/// A [`Constraint`] that allows only the sequences of a list, such as labels or item ids. It works with any strategy.
///
/// The strategy adds an end token to a sequence that does not end in one. Clones share the trie, so build it once and
/// clone it for each request, or take it [`without`](Self::without) the items that the request must not get.
///
/// ```
/// # use decode_core::{Decoder, FnModel, Greedy, Plain, Stopper};
/// # let mut decoder = Decoder::new(FnModel::new(4, |_| Ok(vec![3.0, 2.0, 1.0, 0.0])));
/// let labels = decode_beam::ClosedSet::new([vec![3], vec![2, 3], vec![1]])?;
/// let unseen = labels.without([2])?;
/// let output = decoder.generate(&[0], Plain::new(Greedy, Stopper::new(9)).constraint(unseen.clone()))?;
/// assert_eq!(output.sequences[0].tokens, [2, 3]);
/// assert_eq!(unseen.index_of(&[2, 3]), Some(1));
/// # Ok::<(), decode_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ClosedSet {
    trie: Arc<ItemTrie>,
    /// The ranks of the items that are left out, rising.
    excluded: Arc<[u32]>,
    /// Those of the request, once it has begun.
    end_tokens: Arc<[TokenId]>,
    /// `None` after a token that leaves the set.
    at: Option<Node>,
}

impl ClosedSet {
    /// Builds the trie. A sequence may be repeated, but may not be empty. It may begin another if the stopper has
    /// an end token.
    pub fn new(sequences: impl IntoIterator<Item: AsRef<[TokenId]>>) -> Result<Self> {
        let owned: Vec<_> = sequences.into_iter().collect();
        let trie = ItemTrie::new(&owned.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        Ok(Self { at: Some(trie.root()), trie: Arc::new(trie), excluded: Arc::default(), end_tokens: Arc::default() })
    }

    /// The set at its start, less the items at `indices` of the list. The cost does not depend on the set's size.
    ///
    /// A sequence that the list repeats stays allowed until all its indices are left out.
    pub fn without(&self, indices: impl IntoIterator<Item = usize>) -> Result<Self> {
        let (items, mut excluded) = (self.item_count(), self.excluded.to_vec());
        for index in indices {
            excluded.push(self.trie.rank(index).ok_or(Error::UnknownItem { index, items })?);
        }
        excluded.sort_unstable();
        excluded.dedup();
        if excluded.len() == items {
            return Err(Error::AllExcluded { items });
        }
        Ok(Self { excluded: excluded.into(), at: Some(self.trie.root()), ..self.clone() })
    }

    /// The length of the list that it was built from.
    pub fn item_count(&self) -> usize {
        self.trie.root().ranks().len()
    }

    /// The sequence at `index` of that list.
    pub fn item(&self, index: usize) -> Option<Vec<TokenId>> {
        self.trie.rank(index).map(|rank| self.trie.tokens(rank))
    }

    /// The first index of the list that holds `tokens` and is not left out.
    pub fn index_of(&self, tokens: &[TokenId]) -> Option<usize> {
        let node = tokens.iter().try_fold(self.trie.root(), |node, &token| self.trie.child(node, token))?;
        self.item_at(node)
    }

    fn item_at(&self, node: Node) -> Option<usize> {
        let rank = self.trie.ending_at(node).find(|rank| self.excluded.binary_search(rank).is_err())?;
        Some(self.trie.index(rank))
    }

    /// Whether an item ends at `node`, or has only an end token to come.
    fn can_end_at(&self, node: Node) -> bool {
        let ended = self.end_tokens.iter().filter_map(|&token| self.trie.child(node, token));
        std::iter::once(node).chain(ended).any(|node| self.item_at(node).is_some())
    }

    /// Whether some item at or below `node` is not left out.
    fn is_open(&self, node: Node) -> bool {
        let excluded_before = |end| self.excluded.partition_point(|&rank| rank < end);
        let ranks = node.ranks();
        self.excluded.is_empty() || excluded_before(ranks.end) - excluded_before(ranks.start) < ranks.len()
    }

    fn open_children(&self, node: Node) -> impl Iterator<Item = Node> {
        self.trie.children(node).iter().copied().filter(|&child| self.is_open(child))
    }
}

impl Constraint for ClosedSet {
    fn begin(&mut self, end_tokens: &[TokenId]) -> decode_core::Result<()> {
        if let Some(index) = self.trie.item_that_begins_another().filter(|_| end_tokens.is_empty()) {
            return Err(Error::PrefixWithoutEndToken { index }.into());
        }
        for &token in end_tokens {
            if let Some(index) = self.trie.item_that_goes_on_after(token) {
                return Err(Error::EndTokenInsideItem { index, token }.into());
            }
        }
        self.end_tokens = end_tokens.into();
        Ok(())
    }

    fn allowed(&mut self, mask: &mut TokenMask) -> decode_core::Result<()> {
        let (token, vocab_size) = (self.trie.largest_token(), mask.vocab_size());
        if token as usize >= vocab_size {
            return Err(decode_core::Error::UnknownToken { token, vocab_size });
        }
        if let Some(node) = self.at {
            self.open_children(node).for_each(|child| mask.set(child.token, true));
        }
        Ok(())
    }

    fn forced(&mut self, out: &mut Vec<TokenId>) -> decode_core::Result<()> {
        let mut at = self.at;
        while let Some(node) = at.filter(|&node| !self.can_end_at(node)) {
            let mut children = self.open_children(node);
            at = children.next().filter(|_| children.next().is_none());
            out.extend(at.map(|only| only.token));
        }
        Ok(())
    }

    fn advance(&mut self, token: TokenId) -> decode_core::Result<()> {
        self.at = self.at.and_then(|node| self.trie.child(node, token)).filter(|&child| self.is_open(child));
        Ok(())
    }

    fn status(&mut self) -> decode_core::Result<ConstraintStatus> {
        Ok(match self.at {
            Some(node) if self.can_end_at(node) => ConstraintStatus::Met,
            Some(_) => ConstraintStatus::Unmet,
            None => ConstraintStatus::DeadEnd,
        })
    }

    fn fork(&mut self) -> decode_core::Result<Box<dyn Constraint>> {
        Ok(Box::new(self.clone()))
    }
}
