use std::fmt;

use crate::{Error, Result, TokenId};

/// A tree, or forest, of tokens. Nodes are numbered as they are added, so a parent comes before its children.
///
/// Methods that take a node panic if there is no such node, as indexing a slice does.
///
/// ```
/// # use decode_core::TokenTree;
/// let tree = TokenTree::from_parents([(7, None), (8, Some(0)), (9, Some(0)), (4, Some(1))])?;
/// assert_eq!(tree.leaf_paths(), [vec![7, 9], vec![7, 8, 4]]);
/// assert_eq!(tree.to_string(), "7\n├─ 8\n│  └─ 4\n└─ 9\n");
/// # Ok::<(), decode_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TokenTree {
    tokens: Vec<TokenId>,
    parents: Vec<Option<usize>>,
    depths: Vec<usize>,
}

impl TokenTree {
    /// Builds a tree from (token, parent) pairs.
    pub fn from_parents(nodes: impl IntoIterator<Item = (TokenId, Option<usize>)>) -> Result<Self> {
        let mut tree = Self::default();
        for (token, parent) in nodes {
            tree.push(token, parent)?;
        }
        Ok(tree)
    }

    /// Rebuilds a tree from its tokens and its [`mask`](Self::mask).
    pub fn from_mask(tokens: &[TokenId], mask: &[bool]) -> Result<Self> {
        let nodes = tokens.len();
        if nodes.checked_mul(nodes) != Some(mask.len()) {
            return Err(Error::MaskSize { nodes, actual: mask.len() });
        }
        let mut tree = Self::default();
        for (node, &token) in tokens.iter().enumerate() {
            let row = &mask[node * nodes..][..nodes];
            tree.push(token, row[..node].iter().rposition(|&seen| seen))?;
            let seen = row.iter().filter(|&&seen| seen).count();
            if seen != tree.depth(node) + 1 || !tree.ancestry(node).all(|above| row[above]) {
                return Err(Error::MalformedMask { node });
            }
        }
        Ok(tree)
    }

    /// Adds a node and returns its number.
    pub fn push(&mut self, token: TokenId, parent: Option<usize>) -> Result<usize> {
        let node = self.len();
        let depth = match parent {
            Some(parent) => self.depths.get(parent).ok_or_else(|| Error::ParentOutOfOrder { node, parent })? + 1,
            None => 0,
        };
        self.tokens.push(token);
        self.parents.push(parent);
        self.depths.push(depth);
        Ok(node)
    }

    /// Keeps the first `len` nodes.
    pub fn truncate(&mut self, len: usize) {
        self.tokens.truncate(len);
        self.parents.truncate(len);
        self.depths.truncate(len);
    }

    /// The number of nodes.
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Whether there are no nodes.
    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    /// Every node's token.
    pub fn tokens(&self) -> &[TokenId] {
        &self.tokens
    }

    /// The node above `node`, unless it is a root.
    pub fn parent(&self, node: usize) -> Option<usize> {
        self.parents[node]
    }

    /// The number of nodes above `node`.
    pub fn depth(&self, node: usize) -> usize {
        self.depths[node]
    }

    /// The nodes right below `node`, in the order they were added.
    pub fn children(&self, node: usize) -> impl DoubleEndedIterator<Item = usize> + '_ {
        (node + 1..self.len()).filter(move |&child| self.parents[child] == Some(node))
    }

    /// The first node right below `node` that holds `token`.
    pub fn child(&self, node: usize, token: TokenId) -> Option<usize> {
        self.children(node).find(|&child| self.tokens[child] == token)
    }

    /// `node`, its parent, and so on up to a root.
    pub fn ancestry(&self, node: usize) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(Some(node), |&node| self.parents[node])
    }

    /// The attention mask, row by row: entry `i * len + j` is true when `j` is `i` or an ancestor of `i`.
    pub fn mask(&self) -> Vec<bool> {
        let mut mask = vec![false; self.len() * self.len()];
        for node in 0..self.len() {
            for above in self.ancestry(node) {
                mask[node * self.len() + above] = true;
            }
        }
        mask
    }

    /// The tokens from a root down to each node without children, in the order of those nodes.
    pub fn leaf_paths(&self) -> Vec<Vec<TokenId>> {
        let mut is_leaf = vec![true; self.len()];
        for &parent in self.parents.iter().flatten() {
            is_leaf[parent] = false;
        }
        let path = |leaf| {
            let mut path: Vec<_> = self.ancestry(leaf).map(|node| self.tokens[node]).collect();
            path.reverse();
            path
        };
        (0..self.len()).filter(|&node| is_leaf[node]).map(path).collect()
    }
}

impl fmt::Display for TokenTree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let roots = (0..self.len()).rev().filter(|&node| self.parents[node].is_none());
        // Each entry is a node, the start of its own line, and the start of the lines below it.
        let mut stack: Vec<_> = roots.map(|root| (root, String::new(), String::new())).collect();
        while let Some((node, own, below)) = stack.pop() {
            writeln!(f, "{own}{}", self.tokens[node])?;
            for (from_last, child) in self.children(node).rev().enumerate() {
                let (branch, rail) = if from_last == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
                stack.push((child, format!("{below}{branch}"), format!("{below}{rail}")));
            }
        }
        Ok(())
    }
}
