//! An engine that owns its loop and speculates with the steps on slices: it drafts, sizes, verifies and observes.
//! Run `cargo run -p xtask --example own_loop`.

use std::time::{Duration, Instant};

use decode_core::testing::HashLogits;
use decode_core::{Draft, Drafter, Greedy, Plain, Stopper, TokenId, TokenTree, Verified};
use ngram_cache::{CacheOptions, DraftCache};
use spec_sampler::{DraftSizer, Target, Verifier};

const VOCAB_SIZE: usize = 100;
const NEW_TOKENS: usize = 200;

/// Your model goes here: one pass gives the logits after each node of `tree`, whose root is the last of `context`.
/// A real one takes `tree.mask()` as its attention mask. This one looks only at each node's token, so its text repeats.
fn forward(_context: &[TokenId], tree: &TokenTree) -> Vec<Vec<f32>> {
    std::thread::sleep(Duration::from_millis(5)); // Reading the weights takes as long for several rows as for one.
    tree.tokens().iter().map(|&token| HashLogits::new(7, VOCAB_SIZE).row(&[token])).collect()
}

fn main() -> anyhow::Result<()> {
    // Requests share the cache and the sizer. Each has its own drafter, which also looks at the request's own text.
    let (cache, sizer) = (DraftCache::new(CacheOptions::default())?, DraftSizer::adaptive());
    let (mut drafter, mut verifier) = (cache.recycler(), Verifier::new());
    let (prompt, mut plain) = ([1, 2, 3], Plain::new(Greedy, Stopper::new(NEW_TOKENS)));
    plain.begin(&prompt, VOCAB_SIZE)?;
    drafter.start(&prompt)?;

    let (mut offer, mut draft, mut passes) = (Draft::default(), Draft::default(), 0);
    while let Some(&root) = plain.history().tokens().last().filter(|_| !plain.is_finished()) {
        // Draft, and keep the guesses that are worth their rows.
        let (limits, began) = (sizer.limits(1), Instant::now());
        offer.reset(root);
        drafter.draft(plain.history(), limits, &mut offer)?;
        let draft_time = began.elapsed();
        sizer.trim(&offer, limits, 1, &mut draft)?;

        let began = Instant::now();
        let mut rows = forward(plain.history().tokens(), draft.tree());
        sizer.observe_call(rows.len(), began.elapsed());
        passes += 1;

        // Verify. A real engine now keeps the root and `verdict.accepted()` in its KV cache, and drops the other nodes.
        let verdict = verifier.tree(draft.tree(), &mut rows, Target::plain(&mut plain))?;
        sizer.observe_draft(&offer, draft_time, verdict.tokens());
        drafter.observe(Verified::new(draft.tree(), verdict.accepted(), &mut rows))?;
    }
    drafter.finish(plain.history())?;

    println!("{NEW_TOKENS} tokens in {passes} passes");
    let model = HashLogits::new(7, VOCAB_SIZE);
    let tokens = &plain.history().tokens()[prompt.len() - 1..];
    assert!(tokens.windows(2).all(|pair| decode_core::row::argmax(&model.row(&pair[..1])) == Some(pair[1])));
    assert!(passes < NEW_TOKENS, "no guess was accepted");
    Ok(())
}
