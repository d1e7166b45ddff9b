mod closure;
mod id_map;
mod limits;
mod linear;
mod node;
mod precision;
mod prefetched;
mod query;
mod resume_points;
mod rows;
mod share;
mod table;
mod weighing;

pub use closure::FnModel;
pub(crate) use id_map::{IdMap, IdSet};
pub use limits::{Limits, Rollback, Span};
pub use linear::{Linear, LinearModel};
pub use node::{Node, NodeId, Scope};
pub use precision::{CacheType, Quantization};
pub use prefetched::Prefetched;
pub use query::{BestLogits, RowQuery};
pub use resume_points::ResumePoints;
pub use rows::{FlatRows, RowBuffer, Rows};
pub(crate) use share::Share;
pub use table::{HeldPrefix, NodeTable};
pub use weighing::{Draw, LogitChange, Weighed, Weighing};

use crate::{Result, TokenId};

/// The tokens that a trained head expects after a node, best first, with their log-probabilities.
pub type Guesses = Vec<(TokenId, f32)>;

/// A language model that holds a forest of evaluated tokens. With these two verbs it runs every strategy.
///
/// Most models need not implement this: [`FnModel`] adapts a function, and [`Linear`] a model with an ordinary cache.
/// For one that does, a [`NodeTable`] does the checking and bookkeeping.
///
/// # Models that cannot go on from every node
///
/// A recurrent state is too large to keep for each node, and a sliding window lets go of old ones. Such a model
/// implements [`resume_point`](Self::resume_point), and promises this much, of which [`ResumePoints`] keeps count:
///
/// - Within one call, any earlier node of that call can be a parent.
/// - A node that asks for a row, is an [anchor](Node::with_anchor), or has no child in its call is a resume point until
///   the next `retain`.
/// - Only `retain` takes resume points away. After it, each tip that was one still is, even if it lies on the path to
///   another tip. So are the held anchors, but for the oldest if they take too much memory.
pub trait Model {
    /// What the model can take. The answer never changes.
    fn limits(&self) -> Limits;

    /// Evaluates `nodes`, each seeing only its ancestors. A parent is either earlier in `nodes`, or is held already
    /// and its own [resume point](Self::resume_point).
    ///
    /// Returns a row of logits for each node that asks for one, in order. After an error none of `nodes` is held, and
    /// all else still is, unless the error is [`MustClear`](crate::Error::MustClear).
    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows>;

    /// Forgets every node that is not one of `tips` or an ancestor of one. A tip that is not held is an error, and
    /// changes nothing. With no tips, it clears the model. A tip need not be a resume point.
    fn retain(&mut self, tips: &[NodeId]) -> Result<()>;

    /// The nearest node at or before the held `node` on its path that can be a parent in the next call. `None` means
    /// that the sequence must start again. By default every node can.
    ///
    /// Extending any other node is the error [`CannotResume`](crate::Error::CannotResume). A model never evaluates
    /// the gap in secret, as that would falsify the statistics and the timings that size drafts.
    fn resume_point(&self, node: NodeId) -> Option<NodeId> {
        Some(node)
    }

    /// Has the model's [trained head](Limits::has_head) list up to `count` tokens that may follow each of `nodes`.
    ///
    /// One call is one level of a draft. A parent is a held node that asked for a row since the last `retain`, or else
    /// a node of an earlier level. The model itself evaluates none of `nodes`, they count against none of its limits,
    /// and the next `extend` or `retain` drops them. A list may be empty, as all are by default.
    fn guess(&mut self, nodes: &[Node], count: usize) -> Result<Vec<Guesses>> {
        let _ = count;
        Ok(vec![Guesses::new(); nodes.len()])
    }
}

macro_rules! forward_model {
    ($pointer:ty) => {
        impl<M: Model + ?Sized> Model for $pointer {
            fn limits(&self) -> Limits {
                (**self).limits()
            }
            fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
                (**self).extend(nodes)
            }
            fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
                (**self).retain(tips)
            }
            fn resume_point(&self, node: NodeId) -> Option<NodeId> {
                (**self).resume_point(node)
            }
            fn guess(&mut self, nodes: &[Node], count: usize) -> Result<Vec<Guesses>> {
                (**self).guess(nodes, count)
            }
        }
    };
}
forward_model!(Box<M>);
forward_model!(&mut M);
