use decode_core::{Draft, DraftLimits, Drafter, History, Result, TokenId, Verified};

use crate::select::Selection;

/// The accepted tokens that the first drafter must promise for the second not to be asked.
const ENOUGH: f32 = 3.0;

/// Joins the guesses of two drafters. Put the cheaper first: when it is confident, the second is not asked.
#[derive(Clone, Debug)]
pub struct Both<A, B> {
    first: A,
    second: B,
    drafts: [Draft; 2],
    /// By node of the joined draft, the higher of the two scores.
    scores: Vec<f32>,
    /// By node of the second draft, its node in the joined one.
    places: Vec<usize>,
    selection: Selection,
}

impl<A: Drafter, B: Drafter> Both<A, B> {
    /// Both see every sequence and every verified draft.
    pub fn new(first: A, second: B) -> Self {
        let (scores, places) = (Vec::new(), Vec::new());
        Self { first, second, drafts: Default::default(), scores, places, selection: Selection::default() }
    }
}

impl<A: Drafter, B: Drafter> Drafter for Both<A, B> {
    fn start(&mut self, prompt: &[TokenId]) -> Result<()> {
        self.first.start(prompt)?;
        self.second.start(prompt)
    }

    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        self.drafts.iter_mut().for_each(|own| own.clone_from(draft));
        let [joined, other] = &mut self.drafts;
        self.first.draft(history, limits, joined)?;
        if joined.scores().iter().skip(1).sum::<f32>() < ENOUGH {
            self.second.draft(history, limits, other)?;
        }
        self.scores.clear();
        self.scores.extend(joined.scores());
        self.places.clear();
        for (node, (&token, &score)) in other.tree().tokens().iter().zip(other.scores()).enumerate() {
            let place = match other.tree().parent(node).map(|parent| self.places[parent]) {
                Some(parent) => {
                    joined.tree().child(parent, token).map_or_else(|| joined.push(token, parent, score), Ok)?
                }
                None => 0,
            };
            self.scores.resize(joined.guesses() + 1, 0.0);
            self.scores[place] = self.scores[place].max(score);
            self.places.push(place);
        }
        self.selection.rank(joined, limits, |node, _| self.scores[node]);
        self.selection.copy(joined, limits.nodes, draft)
    }

    fn observe(&mut self, mut verified: Verified<'_>) -> Result<()> {
        self.first.observe(verified.reborrow())?;
        self.second.observe(verified)
    }

    fn finish(&mut self, history: History<'_>) -> Result<()> {
        self.first.finish(history)?;
        self.second.finish(history)
    }
}
