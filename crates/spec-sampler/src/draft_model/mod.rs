mod cache;
mod grow;

use std::fmt;
use std::sync::{Arc, Mutex};

use cache::{SharedCache, User};
use decode_core::{
    Draft, DraftLimits, Drafter, History, Logits, Model, Node, Result, Rng, Sampler, Scope, TokenId, TokenMask,
    Vocabulary,
};
use grow::{Experience, TreeGrower};

use crate::{Error, SampledChain, lock};

/// A smaller model that guesses for a larger one. Clones share the model, and each request takes a
/// [`drafter`](Self::drafter) of its own.
pub struct DraftModel<M> {
    shared: Arc<Mutex<ModelState<M>>>,
    scope: Scope,
}

/// What the clones of a [`DraftModel`] and their drafters share.
struct ModelState<M> {
    cache: SharedCache<M>,
    experience: Experience,
    /// Ids from here on are padding to one of the two models.
    vocab_size: usize,
    /// How many drafters have been made, which numbers the next.
    drafters: u64,
}

impl<M: Model> DraftModel<M> {
    /// Fails unless every id that both vocabularies have means the same text. The models' rows may differ in width.
    pub fn new(model: M, vocabulary: &dyn Vocabulary, target: &dyn Vocabulary) -> Result<Self, Error> {
        let common = vocabulary.vocab_size().min(target.vocab_size());
        if let Some(token) = (0..common as TokenId).find(|&token| vocabulary.bytes(token) != target.bytes(token)) {
            let text = |vocabulary: &dyn Vocabulary| String::from_utf8_lossy(vocabulary.bytes(token)).into_owned();
            return Err(Error::VocabularyMismatch { token, draft: text(vocabulary), target: text(target) });
        }
        let cache = SharedCache::new(model);
        let vocab_size = common.min(cache.limits.vocab_size);
        let shared = ModelState { cache, experience: Experience::default(), vocab_size, drafters: 0 };
        Ok(Self { shared: Arc::new(Mutex::new(shared)), scope: Scope::default() })
    }

    /// A handle to the same model, whose drafters share a cached prefix only with those of the same `scope`.
    #[must_use]
    pub fn scope(&self, scope: Scope) -> Self {
        Self { shared: Arc::clone(&self.shared), scope }
    }

    /// A drafter for one request at a time.
    pub fn drafter(&self) -> ModelDrafter<M> {
        let mut shared = lock(&self.shared);
        shared.drafters += 1;
        let user = User { id: shared.drafters, scope: self.scope };
        ModelDrafter { model: self.clone(), user, grower: TreeGrower::default() }
    }
}

/// One request's use of a [`DraftModel`].
///
/// Told what a token is [worth](DraftLimits::token_worth), it grows a tree for as long as another pass of the draft
/// model is likely to pay, and it spreads a long prompt over several steps. Otherwise it drafts a chain of the length
/// asked for. Past the draft model's context it drafts nothing.
pub struct ModelDrafter<M> {
    model: DraftModel<M>,
    user: User,
    grower: TreeGrower,
}

impl<M: Model> Drafter for ModelDrafter<M> {
    fn start(&mut self, _prompt: &[TokenId]) -> Result<()> {
        self.grower = TreeGrower::default();
        Ok(())
    }

    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        self.grower.draft(&mut lock(&self.model.shared), self.user, history, limits, draft)
    }

    fn draft_below(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        let trunk = draft.tree().tokens().get(1..).unwrap_or_default();
        let (context, base) = ([history.tokens(), trunk].concat(), trunk.len());
        let history = History::new(&context, history.prompt().len());
        let mut below = Draft::default();
        self.grower.draft(&mut lock(&self.model.shared), self.user, history, limits, &mut below)?;
        let tree = below.tree();
        for node in 0..tree.len() {
            if let Some(parent) = tree.parent(node) {
                draft.push(tree.tokens()[node], base + parent, below.scores()[node])?;
            }
        }
        Ok(())
    }
}

impl<M: Model> ModelDrafter<M> {
    /// Draws `chain` with up to `len` guesses below `vocab_size`, from what `sampler` makes of the model's rows.
    pub(crate) fn sample(
        &mut self,
        history: History<'_>,
        len: usize,
        vocab_size: usize,
        sampler: &mut dyn Sampler,
        rng: &mut Rng,
        chain: &mut SampledChain,
    ) -> Result<()> {
        let shared = &mut *lock(&self.model.shared);
        let (cache, vocab_size) = (&mut shared.cache, vocab_size.min(shared.vocab_size));
        let len = len.min(cache.room(history.tokens().len()));
        let row_width = cache.limits.vocab_size;
        sampler.start(history.prompt());
        for &token in history.generated() {
            sampler.commit(token);
        }
        let mut nodes = Vec::new();
        chain.draw(len, rng, |guesses, distribution| {
            nodes = match guesses.last() {
                None => cache.catch_up(self.user, history, len)?,
                Some(&guess) => {
                    sampler.commit(guess);
                    vec![Node::new(guess, nodes.last().map(Node::id))]
                }
            };
            let rows = cache.extend(self.user, &nodes)?;
            if rows.is_on_device() {
                let without_padding = (vocab_size < row_width).then(|| ids_below(vocab_size, row_width));
                return sampler.distribution_at(rows, 0, without_padding.as_ref(), distribution);
            }
            let row = rows.row(0)?;
            sampler.distribution(Logits::new(&row[..vocab_size.min(row.len())]), distribution)
        })
    }
}

/// A mask for rows of `width` logits that allows the first `count` ids.
fn ids_below(count: usize, width: usize) -> TokenMask {
    let mut mask = TokenMask::new(width);
    mask.allow_all();
    for padding in count..width {
        mask.set(padding as TokenId, false);
    }
    mask
}

impl<M> Drop for ModelDrafter<M> {
    fn drop(&mut self) {
        lock(&self.model.shared).cache.leave(self.user);
    }
}

impl<M> Clone for DraftModel<M> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), scope: self.scope }
    }
}

impl<M> fmt::Debug for DraftModel<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DraftModel").finish_non_exhaustive()
    }
}

impl<M> fmt::Debug for ModelDrafter<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelDrafter").field("id", &self.user.id).finish_non_exhaustive()
    }
}
