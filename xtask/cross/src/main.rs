//! Prints the tokens that each strategy gives for a fixed seed. On every processor, they must be `tokens.txt`.

mod console;

use std::error::Error;

use decode_beam::{BeamOptions, BeamSearch};
use decode_core::testing::HashLogits;
use decode_core::{Decoder, Greedy, Plain, Sequence, Stopper, Strategy, TokenId, TokenTable};
use greedy_multi::{Heads, Selector, SelectorOptions};
use ngram_cache::DraftCache;
use spec_sampler::{DraftModel, RejectionSampling, Speculative};
use token_data::{Chain, Stage};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// No width of SIMD divides it, so every loop has a tail.
const VOCAB_SIZE: usize = 1003;
const NEW_TOKENS: usize = 24;
const PROMPT: [TokenId; 3] = [1, 2, 3];
const SEED: u64 = 42;

fn main() -> Result<()> {
    console::show_panics();
    sampling()?;
    beams()?;
    speculation()?;
    several_heads()
}

fn logits() -> HashLogits {
    HashLogits::new(7, VOCAB_SIZE).scale(2.0)
}

fn stopper() -> Stopper {
    Stopper::new(NEW_TOKENS)
}

fn chain(stages: impl IntoIterator<Item = Stage>) -> Result<Chain> {
    Ok(Chain::new(stages)?.seed(SEED))
}

fn generate(name: &str, strategy: impl Strategy + 'static) -> Result<Vec<Sequence>> {
    let sequences = Decoder::new(logits().model()).generate(&PROMPT, strategy)?.sequences;
    for sequence in &sequences {
        console::print(&format!("{name}: {:?}", sequence.tokens));
    }
    Ok(sequences)
}

fn sampling() -> Result<()> {
    generate("greedy", Plain::new(Greedy, stopper()))?;
    for stages in [
        vec![Stage::temp(1.3)],
        vec![Stage::top_k(40), Stage::top_p(0.9), Stage::temp(0.8)],
        vec![Stage::top_p(0.95)],
        vec![Stage::min_p(0.05)],
        vec![Stage::typical(0.7)],
        vec![Stage::top_n_sigma(1.0)],
        vec![Stage::xtc(0.5, 0.01)],
        vec![Stage::temp_ext(1.0, 0.5, 1.0)],
        vec![Stage::mirostat(5.0, 0.1, 100)],
        vec![Stage::mirostat_v2(5.0, 0.1)],
        vec![Stage::repetition_penalty(1.3), Stage::frequency_penalty(0.5), Stage::top_k(5)],
    ] {
        let names: Vec<_> = stages.iter().map(Stage::name).collect();
        generate(&names.join(" "), Plain::new(chain(stages)?, stopper()))?;
    }
    Ok(())
}

fn beams() -> Result<()> {
    let options = BeamOptions::new(4).results(2);
    for (name, options) in [
        ("beams", options.clone()),
        ("diverse beams", options.clone().groups(2).diversity_penalty(1.0)),
        ("sampled beams", options.sample(SEED)),
    ] {
        generate(name, BeamSearch::new(options, stopper())?)?;
    }
    Ok(())
}

fn speculation() -> Result<()> {
    let plain = || chain([Stage::top_k(20)]).map(|chain| Plain::new(chain, stopper()));
    let answer = generate("without drafts", plain()?)?;

    // The cache holds the answer, so its drafts are accepted.
    let cache = DraftCache::default();
    cache.insert(&[&PROMPT[..], &answer[0].tokens].concat());
    generate("with n-gram drafts", Speculative::new(plain()?, cache.drafter()))?;

    let vocabulary: TokenTable = (0..VOCAB_SIZE).map(|token| token.to_string()).collect();
    let draft_model = DraftModel::new(logits().scale(1.0).model(), &vocabulary, &vocabulary)?;
    let rejection = RejectionSampling::new(plain()?, draft_model.drafter(), chain([Stage::top_k(30)])?, SEED);
    generate("rejection sampling", rejection)?;
    Ok(())
}

fn several_heads() -> Result<()> {
    const HEADS: usize = 4;
    let rows: Vec<_> = (0..HEADS as TokenId).flat_map(|head| logits().row(&[head])).collect();
    let mut selector = Selector::new(SelectorOptions::new(VOCAB_SIZE, 0), 1)?;
    let block = selector.step(Heads::new(&rows, [1, HEADS, VOCAB_SIZE])?)?;
    console::print(&format!("several heads: {:?}", block.row(0).ok_or("the block has no row")?.tokens()));
    Ok(())
}
