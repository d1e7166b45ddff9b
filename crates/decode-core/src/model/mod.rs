mod closure;
mod limits;
mod linear;
mod node;
mod prefetched;
mod query;
mod rows;
mod share;
mod table;

pub use closure::FnModel;
pub use limits::{Limits, Rollback, Span};
pub use linear::{Linear, LinearModel};
pub use node::{Node, NodeId, Scope};
pub use prefetched::Prefetched;
pub use query::{BestLogits, RowQuery};
pub use rows::{FlatRows, RowBuffer, Rows};
pub(crate) use share::Share;
pub use table::NodeTable;

use crate::Result;

/// A language model that holds a forest of evaluated tokens. With these two verbs it runs every strategy.
///
/// Most models need not implement this: [`FnModel`] adapts a function, and [`Linear`] a model with an ordinary cache.
/// For one that does, a [`NodeTable`] does the checking and bookkeeping.
pub trait Model {
    /// What the model can take. The answer never changes.
    fn limits(&self) -> Limits;

    /// Evaluates `nodes`, each seeing only its ancestors. A parent is either held already or earlier in `nodes`.
    ///
    /// Returns a row of logits for each node that asks for one, in order. After an error none of `nodes` is held, and
    /// all else still is, unless the error is [`MustClear`](crate::Error::MustClear).
    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows>;

    /// Forgets every node that is not one of `tips` or an ancestor of one. A tip that is not held is an error, and
    /// changes nothing. With no tips, it clears the model.
    fn retain(&mut self, tips: &[NodeId]) -> Result<()>;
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
        }
    };
}
forward_model!(Box<M>);
forward_model!(&mut M);
