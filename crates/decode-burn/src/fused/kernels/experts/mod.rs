//! The kernels around the products of a mixture of experts. The host never learns which experts a node takes.
//!
//! Each node has a few *picks*: one for each routed expert that it takes, best first, and one for the shared expert if
//! there is one. That counts as the expert after the last. A *job* is one expert with up to a tile of its picks, so a
//! call of up to 16 nodes reads each expert once.

mod combine;
mod route;

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;

pub(crate) use self::combine::Combine;
pub(crate) use self::route::{MOST_EXPERTS, Route};
use super::product::tile_rows;

/// The first word of the buffer of jobs says how many follow.
pub(super) const JOB_COUNT: usize = 0;
// A job's words.
pub(super) const JOB_EXPERT: usize = 0;
pub(super) const JOB_LEN: usize = 1;
pub(super) const JOB_PICKS: usize = 2;

// A pick's words. The weight is an `f32`.
const PICK_EXPERT: usize = 0;
const PICK_WEIGHT: usize = 1;
const PICK_WORDS: usize = 2;

/// How many experts there are, and how many a node takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Routes {
    /// The routed ones.
    pub(crate) experts: usize,
    pub(crate) active: usize,
    pub(crate) has_shared: bool,
}

impl Routes {
    pub(crate) fn picks(self, nodes: usize) -> usize {
        nodes * (self.active + usize::from(self.has_shared))
    }

    pub(crate) fn pick_words(self, nodes: usize) -> usize {
        self.picks(nodes) * PICK_WORDS
    }

    /// Each expert that is picked has a job, and one more for each tile of picks after its first pick.
    pub(super) fn most_jobs(self, nodes: usize) -> usize {
        let (picks, tile) = (self.picks(nodes), tile_rows(nodes));
        let picked = (nodes * self.active).min(self.experts) + usize::from(self.has_shared);
        (picked + (picks - picked) / tile).min(picked * nodes.div_ceil(tile))
    }

    pub(crate) fn job_words(self, nodes: usize) -> usize {
        job_start(self.most_jobs(nodes), tile_rows(nodes))
    }
}

/// The jobs that [`Route`] has left in a buffer, for a call with room for `nodes` nodes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Jobs<'a> {
    pub(super) buffer: &'a Handle,
    pub(super) routes: Routes,
    pub(super) nodes: usize,
}

/// It is plain arithmetic, so the host can call it too.
#[cube]
pub(super) fn job_start(job: usize, tile_rows: usize) -> usize {
    JOB_COUNT + 1 + job * (JOB_PICKS + tile_rows)
}
