use decode_core::{Draft, DraftLimits, Drafter, History, Result, TokenId, Verified};

use crate::select::Selection;

/// The accepted tokens that the first drafter must promise for the second not to be asked. A draft model seldom
/// does better than this, and takes far longer.
const ENOUGH_PROMISE: f32 = 3.0;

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

    /// Has `ask` add each drafter's guesses to a copy of `draft`, and then adds the best of them all to `draft`.
    fn ask_and_join(
        &mut self,
        limits: DraftLimits,
        draft: &mut Draft,
        ask: impl Fn(&mut dyn Drafter, &mut Draft) -> Result<()>,
    ) -> Result<()> {
        let trunk = draft.guesses();
        let [first, second] = &mut self.drafts;
        first.clone_from(draft);
        second.clone_from(draft);
        ask(&mut self.first, first)?;
        let promise: f32 = first.scores().iter().skip(1 + trunk).sum();
        if promise < ENOUGH_PROMISE {
            ask(&mut self.second, second)?;
        }
        self.join()?;
        let mut with_trunk = limits.depth(limits.depth.saturating_add(trunk));
        with_trunk.nodes = limits.nodes.saturating_add(trunk);
        let joined = &self.drafts[0];
        self.selection.rank(joined, with_trunk, |node, _| self.scores[node]);
        self.selection.copy(joined, with_trunk.nodes, draft)
    }

    /// Adds to the first draft the nodes that only the second has.
    fn join(&mut self) -> Result<()> {
        let [joined, other] = &mut self.drafts;
        self.scores.clear();
        self.scores.extend(joined.scores());
        self.places.clear();
        for (node, (&token, &score)) in other.tree().tokens().iter().zip(other.scores()).enumerate() {
            let place = match other.tree().parent(node).map(|parent| self.places[parent]) {
                Some(parent) => match joined.tree().child(parent, token) {
                    Some(shared) => shared,
                    None => joined.push(token, parent, score)?,
                },
                None => 0,
            };
            self.scores.resize(joined.guesses() + 1, 0.0);
            self.scores[place] = self.scores[place].max(score);
            self.places.push(place);
        }
        Ok(())
    }
}

impl<A: Drafter, B: Drafter> Drafter for Both<A, B> {
    fn start(&mut self, prompt: &[TokenId]) -> Result<()> {
        self.first.start(prompt)?;
        self.second.start(prompt)
    }

    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        self.ask_and_join(limits, draft, |drafter, own| drafter.draft(history, limits, own))
    }

    fn draft_below(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        self.ask_and_join(limits, draft, |drafter, own| drafter.draft_below(history, limits, own))
    }

    fn draft_below_guesses(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        self.ask_and_join(limits, draft, |drafter, own| drafter.draft_below_guesses(history, limits, own))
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
