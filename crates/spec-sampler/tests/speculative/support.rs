use decode_core::testing::HashLogits;
use decode_core::{
    Decoder, Draft, DraftLimits, Drafter, Error, Greedy, History, Logits, Model, Output, Plain, Result, Rng, Sampler,
    Stopper, Strategy, TokenId, TokenTable, row,
};
use spec_sampler::{DraftSizer, Speculative};

pub(crate) const VOCAB: usize = 12;

pub(crate) fn logits() -> HashLogits {
    HashLogits::new(5, VOCAB)
}

pub(crate) fn greedy(count: usize) -> Plain {
    Plain::new(Greedy, Stopper::new(count))
}

pub(crate) fn vocabulary(size: usize) -> TokenTable {
    (0..size).map(|id| format!("<{id}>")).collect()
}

pub(crate) fn run(model: impl Model, strategy: impl Strategy) -> Output {
    Decoder::new(model).generate(&[1], strategy).unwrap()
}

pub(crate) fn fixed<D: Drafter>(plain: Plain, drafter: D, size: usize) -> Speculative<D> {
    Speculative::new(plain, drafter).sizer(DraftSizer::fixed(size).unwrap())
}

/// Drafts one chain, asking the function for the token after each prefix. It ignores all limits but the node count.
pub(crate) struct Chain<F>(pub(crate) F);

impl<F: FnMut(&[TokenId]) -> Option<TokenId>> Drafter for Chain<F> {
    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        let mut tokens = history.tokens().to_vec();
        while let Some(token) = (draft.guesses() < limits.nodes).then(|| (self.0)(&tokens)).flatten() {
            draft.push(token, draft.guesses(), 1.0)?;
            tokens.push(token);
        }
        Ok(())
    }
}

/// Guesses what greedy decoding of [`logits`] picks, but is wrong at the positions that `wrong` names.
pub(crate) fn knowing(wrong: impl Fn(usize) -> bool) -> impl Drafter {
    Chain(move |tokens: &[TokenId]| {
        row::argmax(&logits().row(tokens)).map(|best| (best + TokenId::from(wrong(tokens.len()))) % VOCAB as TokenId)
    })
}

/// Draws from the softmax of the `k` best logits.
pub(crate) struct TopK(pub(crate) usize, pub(crate) Rng);

impl Sampler for TopK {
    fn sample(&mut self, logits: Logits<'_>) -> Result<TokenId> {
        let (mut listed, mut left) = (Vec::new(), self.1.uniform() as f32);
        self.distribution(logits, &mut listed)?;
        let drawn = listed.iter().find(|(_, p)| {
            left -= p;
            left < 0.0
        });
        drawn.or(listed.last()).map(|&(token, _)| token).ok_or(Error::NothingToPick)
    }

    fn distribution(&mut self, logits: Logits<'_>, out: &mut Vec<(TokenId, f32)>) -> Result<()> {
        row::Peaks::default().scan(logits.row()).top_k(self.0, out);
        let total: f32 = out.iter().map(|(_, logit)| logit.exp()).sum();
        out.iter_mut().for_each(|(_, logit)| *logit = logit.exp() / total);
        Ok(())
    }
}
