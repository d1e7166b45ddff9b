//! Grows a draft best first, matching afresh at every node.

mod cursor;
#[cfg(test)]
mod fit;
mod gate;
mod panel;
#[rustfmt::skip]
mod weights;

pub(crate) use cursor::{Cursor, RequestCursor, RequestText, Sources};
use decode_core::{Draft, DraftLimits, TokenId};

use panel::Panel;

use crate::DraftCache;

/// A share of a token's chance is left out when it is below this fraction of what the token needs to be drafted.
const NEGLIGIBLE: f32 = 0.125;

#[derive(Clone, Copy, Debug)]
struct Guess {
    score: f32,
    token: TokenId,
    parent: u32,
}

/// Storage that is reused from draft to draft.
#[derive(Clone, Debug, Default)]
pub(crate) struct Search {
    /// The cursor after each node of the draft that may have children.
    cursors: Vec<Cursor>,
    /// Guesses by falling score, no more than a draft holds. The first of them are in the draft already.
    best: Vec<Guess>,
    /// The next tokens after one node, with their chances.
    next: Vec<(TokenId, f32)>,
}

impl Search {
    /// Fills a draft that holds only its root, the last token of the context at `root`.
    pub(crate) fn grow(&mut self, sources: Sources<'_>, root: Cursor, limits: DraftLimits, draft: &mut Draft) {
        let limits = DraftLimits::new(limits.nodes.min(DraftCache::MAX_NODES))
            .depth(limits.depth)
            .branching(limits.branching)
            .min_score(limits.min_score.max(f32::MIN_POSITIVE));
        if limits.nodes == 0 || limits.depth == 0 {
            return;
        }
        self.best.clear();
        self.cursors.clear();
        self.cursors.push(root);
        self.offer_children(sources, 1.0, limits);
        while let Some(&Guess { score, token, parent }) = self.best.get(draft.guesses()) {
            let node = draft.push(token, parent as usize, score).expect("a parent is drafted before its children");
            let above = self.cursors[parent as usize];
            if draft.tree().depth(node) < limits.depth && score > self.bar(limits) {
                self.cursors.push(above.advance(sources, token));
                self.offer_children(sources, score, limits);
            } else {
                self.cursors.push(above);
            }
        }
    }

    /// The score that a guess needs to have a place.
    fn bar(&self, limits: DraftLimits) -> f32 {
        self.best.get(limits.nodes - 1).map_or(limits.min_score, |last| last.score)
    }

    /// Ranks the children of the newest node, whose score is `score`, among the best guesses.
    fn offer_children(&mut self, sources: Sources<'_>, score: f32, limits: DraftLimits) {
        let parent = self.cursors.len() - 1;
        let Some(panel) = Panel::hear(sources, self.cursors[parent]) else { return };
        let needed = self.bar(limits) / score;
        let next = &mut self.next;
        next.clear();
        let trust = weights::GATE.trust(&panel.features());
        panel.votes(&trust, needed * NEGLIGIBLE, |_, token, chance| {
            match next.iter_mut().find(|(known, _)| *known == token) {
                Some((_, sum)) => *sum += chance,
                None => next.push((token, chance)),
            }
        });
        next.retain(|&(_, chance)| chance >= needed);
        next.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        for &(token, chance) in next.iter().take(limits.branching) {
            let guess = Guess { score: score * chance.min(1.0), token, parent: parent as u32 };
            let place = self.best.partition_point(|other| other.score >= guess.score);
            if place == limits.nodes || guess.score < limits.min_score {
                break;
            }
            self.best.truncate(limits.nodes - 1);
            self.best.insert(place, guess);
        }
    }
}
