use crate::Result;
use crate::error::check_range;

/// Nodes are numbered in 32 bits.
const MAX_CAPACITY: usize = u32::MAX as usize;
/// A mask has the square of this many entries.
const MAX_DRAFT_TOKENS: usize = 4096;

/// How a match's followers are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MatchType {
    /// Level by level, the most recent first.
    #[default]
    Bfs,
    /// The likeliest path first, by counts.
    Prob,
}

/// The eight settings of SGLang's `NgramCache`, with its names and defaults. They are checked when a cache is built.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub(super) branch_length: usize,
    pub(super) min_match_window_size: usize,
    pub(super) max_match_window_size: usize,
    pub(super) min_bfs_breadth: usize,
    pub(super) max_bfs_breadth: usize,
    pub(super) draft_token_num: usize,
    pub(super) match_type: MatchType,
    pub(super) capacity: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            branch_length: 18,
            min_match_window_size: 1,
            max_match_window_size: 10,
            min_bfs_breadth: 1,
            max_bfs_breadth: 8,
            draft_token_num: 8,
            match_type: MatchType::Bfs,
            capacity: 1_000_000,
        }
    }
}

impl Settings {
    /// The depth of the trie: a match and its draft together. At least 2; the default is 18.
    #[must_use]
    pub fn branch_length(self, branch_length: usize) -> Self {
        Self { branch_length, ..self }
    }

    /// The shortest match that is used. At least 1, the default.
    #[must_use]
    pub fn min_match_window_size(self, min_match_window_size: usize) -> Self {
        Self { min_match_window_size, ..self }
    }

    /// The longest match that is used, below the branch length. The default is 10.
    #[must_use]
    pub fn max_match_window_size(self, max_match_window_size: usize) -> Self {
        Self { max_match_window_size, ..self }
    }

    /// How widely the longest match branches under [`MatchType::Bfs`]. At least 1, the default.
    #[must_use]
    pub fn min_bfs_breadth(self, min_bfs_breadth: usize) -> Self {
        Self { min_bfs_breadth, ..self }
    }

    /// The most children that a match offers at one node, under either match type. The default is 8.
    #[must_use]
    pub fn max_bfs_breadth(self, max_bfs_breadth: usize) -> Self {
        Self { max_bfs_breadth, ..self }
    }

    /// The slots of a draft, its root among them, from 1 to 4,096. The default is 8.
    #[must_use]
    pub fn draft_token_num(self, draft_token_num: usize) -> Self {
        Self { draft_token_num, ..self }
    }

    /// The default is [`MatchType::Bfs`].
    #[must_use]
    pub fn match_type(self, match_type: MatchType) -> Self {
        Self { match_type, ..self }
    }

    /// The most nodes in the trie, its root among them, which must exceed the branch length. The default is 1,000,000.
    #[must_use]
    pub fn capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let (window, breadth) = (self.max_match_window_size, self.max_bfs_breadth);
        check_range("branch_length", self.branch_length, 2, MAX_CAPACITY - 1)?;
        check_range("max_match_window_size (below branch_length)", window, 1, self.branch_length - 1)?;
        check_range("min_match_window_size (up to max_match_window_size)", self.min_match_window_size, 1, window)?;
        check_range("max_bfs_breadth", breadth, 1, MAX_CAPACITY)?;
        check_range("min_bfs_breadth (up to max_bfs_breadth)", self.min_bfs_breadth, 1, breadth)?;
        check_range("draft_token_num", self.draft_token_num, 1, MAX_DRAFT_TOKENS)?;
        check_range("capacity (above branch_length)", self.capacity, self.branch_length + 1, MAX_CAPACITY)
    }
}
